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
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) {
	// fasthttp's cleaner sleeps for fastIdleTime, and cannot be stopped.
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
		"POST /api HTTP/1.1":    func(r *http.Response) bool { return len(r.Header) == 18 },
		"GET /chunked HTTP/1.1": func(r *http.Response) bool { return slices.Contains(r.TransferEncoding, "chunked") },
		"GET /gzip HTTP/1.1":    func(r *http.Response) bool { return r.Header.Get("Content-Encoding") == "gzip" },
		// A server that answered without the body would take this for a success.
		"POST /upload HTTP/1.1\r\nContent-Length: 1": func(r *http.Response) bool { return r == nil || r.StatusCode >= 400 },
	} {
		conn, err := net.Dial("tcp", s.Addr)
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

func TestIdleFootprintSeesTheGoroutinesOfNetHTTP(t *testing.T) {
	got, err := idleFootprint(contenders[1], newJob(siteForTest(t), workload{callers: 64, reply: smallJSON}))
	if err != nil {
		t.Fatal(err)
	}
	// It has a reader and a writer for each connection, with 4 KiB of buffer each.
	if got.goroutines < 1.5 || got.goroutines > 2.5 || got.heap < 8<<10 {
		t.Errorf("got %+v, want 2 goroutines and over 8 KiB", got)
	}
}

func TestStreamFootprintSeesTheReaderAndTheGoroutinesOfNetHTTP(t *testing.T) {
	got, err := streamFootprint(contenders[1], newJob(siteForTest(t), workload{callers: 64, reply: eventStream}))
	if err != nil {
		t.Fatal(err)
	}
	if got.goroutines < 2.5 || got.goroutines > 3.5 || got.heap < 8<<10 {
		t.Errorf("got %+v, want 3 goroutines and over 8 KiB", got)
	}
}

func TestStreamFootprintFailsOnAStreamThatEnds(t *testing.T) {
	_, err := streamFootprint(contenders[0], newJob(siteForTest(t), workload{callers: 2, reply: smallJSON}))
	if err == nil || !strings.Contains(err.Error(), "want a quiet stream") {
		t.Errorf("got %v, want a complaint about the stream", err)
	}
}

func TestWrappedAndNewConnectionsAreWhatTheySay(t *testing.T) {
	const requests = 5
	s := siteForTest(t)
	for _, who := range contenders[:2] {
		j := newJob(s, workload{callers: 1, reply: smallJSON, wrapped: true, newConns: true})
		c, err := who.open(j)
		if err != nil {
			t.Fatal(err)
		}
		err = j.sendInAll(c, requests)
		c.close()
		dials, read := j.dials.Load(), int(j.counts.read.Load())
		if err != nil || dials != requests || read < requests*smallJSON.length {
			t.Errorf("%s: %d requests made %d dials and read %d bytes through the wrapper: %v", who.name, requests, dials, read, err)
		}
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

func TestReportShowsMediansAndPairsRoundsForItsRatios(t *testing.T) {
	took := func(who contender, cpus ...float64) series {
		s := series{contender: who}
		for _, cpu := range cpus {
			s.samples = append(s.samples, sample{cpu: cpu, rate: 1e6 / cpu, p50: cpu, p99: 2 * cpu, allocs: 7, bytes: 900})
		}
		return s
	}
	ours, theirs, bare := contenders[0], contenders[1], contenders[2]
	var report bytes.Buffer
	writeResults(&report, []result{
		{workload{name: "api", title: "Plain"}, []series{took(theirs, 90, 25, 20), took(ours, 30, 5, 10), took(bare, 20, 4, 9)}},
		{workload{name: "api-otel", title: "Observed"}, []series{took(theirs, 98, 34, 21), took(ours, 33, 9, 30)}},
	})
	for _, want := range []string{
		"| Plain | 10.0 | 25.0 | 9.00 |  |  | 3.00 | 1.25 |",
		"| Observed | 30.0 | 34.0 |  |  |  | 2.97 |  |",
		"otelx adds 4.00 µs on silkpool and otelhttp adds 8.00 µs",
		"| Plain | net/http | 25.0 | 140% | 7.0 | 900 | 40000 | 25.0 | 50.0 |",
	} {
		if !strings.Contains(report.String(), want) {
			t.Errorf("got %s\nwant %s", &report, want)
		}
	}
}

// countingClient sends nothing.
type countingClient struct{ sent atomic.Int64 }

func (c *countingClient) prepare(*url.URL) (func() error, error) {
	return func() error { c.sent.Add(1); return nil }, nil
}

func (c *countingClient) close() {}

func TestAFixedNumberOfRequestsIsExact(t *testing.T) {
	for _, requests := range []int{1, 32, 1001} {
		var c countingClient
		err := newJob(nil, workload{callers: 32, origins: 100}).sendInAll(&c, requests)
		if got := c.sent.Load(); err != nil || got != int64(requests) {
			t.Errorf("sent %d of %d: %v", got, requests, err)
		}
	}
}
