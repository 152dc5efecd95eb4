package main

import (
	"bufio"
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) {
	// It sleeps for fastIdleTime, and nothing can wake it.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/valyala/fasthttp.(*HostClient).connsCleaner"))
}

func siteForTest(t *testing.T) *site {
	t.Helper()
	s, err := startSite()
	if errors.Is(err, exec.ErrNotFound) && os.Getenv("SILKPOOL_NO_SKIP") == "" {
		t.Skipf("needs nginx and tinyproxy: %v", err)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.stop)
	return s
}

func TestEveryWorkloadRunsAndIsReported(t *testing.T) {
	s := siteForTest(t)
	p, err := newPlan("", allClients, 1, time.Nanosecond)
	if err != nil {
		t.Fatal(err)
	}
	for i := range p.workloads {
		w := &p.workloads[i]
		w.callers, w.origins, w.held = min(w.callers, 2), min(w.origins, 4), min(w.held, 4)
	}
	results, err := p.runRounds(t.Context(), s)
	if err != nil {
		t.Fatal(err)
	}

	var table strings.Builder
	writeResults(&table, results)
	var drawn struct {
		Texts []string `xml:"text"`
	}
	if err := xml.Unmarshal(drawChart(results), &drawn); err != nil {
		t.Fatal(err)
	}
	for _, w := range workloads {
		if !strings.Contains(table.String(), "| "+w.title+" | silkpool |") || !slices.Contains(drawn.Texts, w.title) {
			t.Errorf("%s is missing from the table or the chart", w.name)
		}
	}
}

func TestEveryClientFailsOnAWrongReply(t *testing.T) {
	s := siteForTest(t)
	for _, reply := range []resource{{path: "/absent", length: smallJSON.length}, {path: smallJSON.path, length: smallJSON.length - 1}} {
		for _, who := range contenders {
			_, err := measure(who, newJob(s, workload{callers: 1, reply: reply}), time.Nanosecond)
			if err == nil || !strings.Contains(err.Error(), "want") && !errors.Is(err, io.ErrShortBuffer) {
				t.Errorf("%s, expecting %+v: got %v, want a complaint about the reply", who.name, reply, err)
			}
		}
	}
}

func TestSiteServesWhatTheTitlesSay(t *testing.T) {
	s := siteForTest(t)
	for request, want := range map[string]func(*http.Response) bool{
		"GET /headers HTTP/1.1": func(r *http.Response) bool { return len(r.Header) == 30 },
		"GET /chunked HTTP/1.1": func(r *http.Response) bool { return slices.Contains(r.TransferEncoding, "chunked") },
		"GET /gzip HTTP/1.1":    func(r *http.Response) bool { return r.Header.Get("Content-Encoding") == "gzip" },
		// A server that answered without the body would take this for a success.
		"POST /upload HTTP/1.1\r\nContent-Length: 1": func(r *http.Response) bool { return r == nil || r.StatusCode >= 400 },
	} {
		conn, err := net.Dial("tcp", s.nginx.Addr)
		if err != nil {
			t.Fatal(err)
		}
		fmt.Fprintf(conn, "%s\r\nHost: origin.test\r\nAccept-Encoding: gzip\r\n\r\n", request)
		conn.(*net.TCPConn).CloseWrite()
		if resp, err := http.ReadResponse(bufio.NewReader(conn), nil); !want(resp) {
			t.Errorf("%q: got %+v, %v", request, resp, err)
		}
		conn.Close()
	}
}

func TestWeighingSeesTheGoroutinesOfNetHTTP(t *testing.T) {
	got, err := weigh(contenders[1], newJob(siteForTest(t), workload{callers: 64, reply: smallJSON}))
	if err != nil {
		t.Fatal(err)
	}
	// It has a reader and a writer for each connection, with 4 KiB of buffer each.
	if got.goroutines < 1.5 || got.goroutines > 2.5 || got.heap < 8<<10 {
		t.Errorf("got %+v, want 2 goroutines and over 8 KiB", got)
	}
}

func TestHistogramQuantilesAreWithinOnePercent(t *testing.T) {
	for _, unit := range []time.Duration{time.Nanosecond, time.Microsecond, time.Second} {
		var h histogram
		for i := range time.Duration(1000) {
			h.add((i + 1) * unit)
		}
		for q, want := range map[float64]time.Duration{0.01: 10 * unit, 0.5: 500 * unit, 0.99: 990 * unit} {
			if got := h.quantile(q); (got - want).Abs() > want/100 {
				t.Errorf("quantile %v is %v, want %v", q, got, want)
			}
		}
	}
}

func TestTableShowsMediansAndTheirRatios(t *testing.T) {
	rounds := func(cpus ...float64) (samples []sample) {
		for _, cpu := range cpus {
			samples = append(samples, sample{cpu: cpu, rate: 1e6 / cpu, p50: cpu, p99: 2 * cpu, allocs: 7})
		}
		return samples
	}
	var table bytes.Buffer
	writeResults(&table, []result{{workload{title: "Title"}, []series{
		{contenders[1], rounds(90, 25, 20)},
		{contenders[0], rounds(10, 9, 11)},
	}}})
	const want = "| Title | net/http | 25.0 | 140% | 2.50 | 40000 | 0.40 | 25.0 | 50.0 | 2.50 | 7.0 |"
	if !strings.Contains(table.String(), want) {
		t.Errorf("got %s\nwant a row %s", &table, want)
	}
}
