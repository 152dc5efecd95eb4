package alerts

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/prometheus/common/model"

	"github.com/silkpool/silkpool/internal/test/daemon"
)

const rulesFile = "../../docs/alerts.yml"

// speedUp is how much faster the rules run under test: a minute becomes a second.
const speedUp = 60

var (
	duration         = regexp.MustCompile(`\b\d+[smhd]\b`)
	secondsThreshold = regexp.MustCompile(`(_seconds > )(\d+)`)
)

// fastRules returns the rules that users load, with only their durations changed.
func fastRules(t *testing.T) string {
	rules := duration.ReplaceAllStringFunc(readText(t, rulesFile), func(found string) string {
		d, err := model.ParseDuration(found)
		if err != nil {
			t.Fatal(err)
		}
		return (d / speedUp).String()
	})
	return secondsThreshold.ReplaceAllString(rules, "${1}${2} / "+strconv.Itoa(speedUp))
}

const config = `
global:
  scrape_interval: 1s
  evaluation_interval: 500ms
rule_files: [rules.yml]
scrape_configs:
  - job_name: service
    static_configs:
      - targets: ['%s']
`

var httpClient = &http.Client{Timeout: time.Minute}

// prometheusServer is a running Prometheus.
type prometheusServer struct{ addr string }

func startPrometheus(t *testing.T, target string) prometheusServer {
	dir := t.TempDir()
	addr, err := daemon.FreeAddr()
	err = errors.Join(err,
		os.WriteFile(filepath.Join(dir, "rules.yml"), []byte(fastRules(t)), 0o600),
		os.WriteFile(filepath.Join(dir, "config.yml"), fmt.Appendf(nil, config, target), 0o600),
	)
	if err != nil {
		t.Fatal(err)
	}
	stop, err := daemon.Start(dir, addr, "prometheus", "--config.file=config.yml", "--storage.tsdb.path=data", "--web.listen-address="+addr)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(stop)
	return prometheusServer{addr}
}

func needPrometheus(t *testing.T) {
	_, err := exec.LookPath("prometheus")
	if err != nil && os.Getenv("SILKPOOL_NO_SKIP") == "" {
		t.Skipf("install the program to run this test: %v", err)
	}
}

// query fails while Prometheus is starting.
func (p prometheusServer) query(expr string) (model.Vector, error) {
	var reply struct{ Data struct{ Result model.Vector } }
	err := p.get("query?query="+url.QueryEscape(expr), func(d *json.Decoder) error { return d.Decode(&reply) })
	return reply.Data.Result, err
}

// summaries returns the text of the alerts that are now active.
func (p prometheusServer) summaries() (all []string, err error) {
	var reply struct {
		Data struct {
			Alerts []struct{ Annotations struct{ Summary string } }
		}
	}
	err = p.get("alerts", func(d *json.Decoder) error { return d.Decode(&reply) })
	for _, alert := range reply.Data.Alerts {
		all = append(all, alert.Annotations.Summary)
	}
	return all, err
}

func (p prometheusServer) get(path string, decode func(*json.Decoder) error) error {
	resp, err := httpClient.Get("http://" + p.addr + "/api/v1/" + path)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", path, resp.Status)
	}
	return decode(json.NewDecoder(resp.Body))
}
