//go:build linux

package main

import (
	"errors"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/silkpool/silkpool"
	"github.com/silkpool/silkpool/internal/test/slowwire"
	"github.com/silkpool/silkpool/internal/test/wiretest"
)

func TestMain(m *testing.M) {
	addSbinToPath()
	slowwire.RunTests(m)
}

func skipIfNotInstalled(t *testing.T, err error) {
	t.Helper()
	if errors.Is(err, exec.ErrNotFound) && os.Getenv("SILKPOOL_NO_SKIP") == "" {
		t.Skipf("install the program to run this test: %v", err)
	}
}

func TestAShortRunFillsEveryRow(t *testing.T) {
	p := plan{servers: servers, idleLimit: 300 * time.Millisecond, idleCallers: 4, timedPOSTs: 8, reloads: 1, reloadGap: 400 * time.Millisecond, reloadCallers: 2}
	var out strings.Builder
	rows, err := p.run(slowwire.TestWire(t), &out)
	skipIfNotInstalled(t, err)
	if err != nil || len(rows) != len(servers)*len(clients) {
		t.Fatalf("got %d rows and %v", len(rows), err)
	}
	aborted := 0
	for _, r := range rows {
		if r.idle.sent != p.timedPOSTs || (r.reload.sent == 0) != r.client.neverLearns {
			t.Errorf("%+v: the wrong number of POSTs", r)
		}
		if !strings.Contains(out.String(), "| "+r.server+" | "+r.client.name+" | ") {
			t.Errorf("no row for %s and %s in:\n%s", r.server, r.client.name, &out)
		}
		if r.reload.sent > 0 && r.reload.dials < p.reloadCallers {
			t.Errorf("%+v: fewer handshakes than callers", r)
		}
		if (r.abort.sent == p.timedPOSTs) != (r.server == "Go" && !r.client.neverLearns) {
			t.Errorf("%+v: the wrong number of POSTs with aborts", r)
		}
		aborted += r.abort.failed
	}
	// The server aborts its first request, which nobody replays, as its connection is new.
	if aborted != 1 || !strings.Contains(out.String(), "| Go, aborting 1 request in 100 | silkpool | ") {
		t.Errorf("%d POSTs were aborted, want 1, and a row for them in:\n%s", aborted, &out)
	}
}

func TestApacheSendsAHintOnlyWhenAsked(t *testing.T) {
	wire := slowwire.TestWire(t)
	for _, s := range servers {
		if !strings.HasPrefix(s.name, "Apache") {
			continue
		}
		var hints hintRecorder
		_, err := plan{}.trial(wire, s, options{idleLimit: 5 * time.Second}, func(site *site) ([][]*caller, error) {
			c := newCaller(clients[0], site)
			hints.RoundTripper = c.http.Transport
			defer c.http.CloseIdleConnections()
			c.http = &http.Client{Transport: &hints}
			return nil, c.pay(true)
		})
		skipIfNotInstalled(t, err)
		if err != nil || (hints.last == "timeout=5") != s.askForHint {
			t.Errorf("%s: got Keep-Alive %q and %v", s.name, hints.last, err)
		}
	}
}

type hintRecorder struct {
	http.RoundTripper
	last string
}

func (h *hintRecorder) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := h.RoundTripper.RoundTrip(req)
	if err == nil {
		h.last = resp.Header.Get("Keep-Alive")
	}
	return resp, err
}

func TestACallerSeesWhenItsTransportHasLearnedALimit(t *testing.T) {
	slowwire.TestWire(t) // without a wire, loopback may be down
	s := wiretest.Serve(t, func(c *wiretest.Conn) {
		c.Request()
		c.Send("HTTP/1.1 201 Created\r\nContent-Length: 0\r\n\r\n")
		c.Request() // and close without a response
	})
	c := newCaller(client{silkpool: true}, &site{url: s.URL})
	defer c.close()
	const failuresToLearn = 3
	for failures := 0; ; failures++ {
		if err := c.pay(false); err != nil {
			t.Fatal(err)
		}
		if c.learned && failures > 0 {
			return
		}
		if c.learned || failures == failuresToLearn {
			t.Fatalf("after %d failures, learned is %t", failures, c.learned)
		}
		time.Sleep(300 * time.Millisecond) // the connection's idle time
		if err := c.pay(true); !errors.Is(err, silkpool.ErrReusedConnClosed) {
			t.Fatalf("got %v, want ErrReusedConnClosed", err)
		}
	}
}

func TestRecordsAreCheckedAgainstTheLog(t *testing.T) {
	resent := []attempt{{order: 1, number: 1, measured: true, failed: true, proved: true}, {order: 1, number: 2}}
	for name, c := range map[string]struct {
		log   string
		want  tally
		sound bool
	}{
		"a true proof":  {"/pay/1/2\n", tally{sent: 1, failed: 1, proved: 1}, true},
		"a false proof": {"/pay/1/1\n/pay/1/2\n", tally{sent: 1, failed: 1, proved: 1, provedButLogged: 1, duplicates: 1}, false},
		"a replay":      {"/pay/1/2\n/pay/1/2\n", tally{sent: 1, failed: 1, proved: 1, duplicates: 1}, true},
		"an empty log":  {"", tally{sent: 1, failed: 1, proved: 1, unlogged: 1}, false},
	} {
		got := count([]*caller{{attempts: resent}}, parseLog(c.log))
		if err := checkLogs([]row{{reload: got}}); got != c.want || (err == nil) != c.sound {
			t.Errorf("%s: got %+v and %v, want %+v", name, got, err, c.want)
		}
	}
}
