package otelx_test

import (
	"bufio"
	"cmp"
	"context"
	"io"
	"net"
	"net/http"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/silkpool/silkpool"
	"github.com/silkpool/silkpool/internal/test/wait"
	"github.com/silkpool/silkpool/internal/test/wiretest"
)

const dialTime = 10 * time.Second

// slowDial takes dialTime. It then connects to a server on a pipe, or fails for
// refusing.test. For stubborn.test it ignores its context.
func slowDial(ctx context.Context, _, addr string) (net.Conn, error) {
	if addr == "stubborn.test:80" {
		ctx = context.Background()
	}
	if err := wait.Delay(ctx, dialTime); err != nil {
		return nil, err
	}
	if addr == "refusing.test:80" {
		return nil, &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}
	}
	client, server := net.Pipe()
	go func() {
		defer server.Close()
		for requests := bufio.NewReader(server); ; {
			if _, err := http.ReadRequest(requests); err != nil {
				return
			}
			io.WriteString(server, wiretest.OK)
		}
	}()
	return client, nil
}

// giveUp sends a request whose deadline passes a second into its dial.
func (r *fixture) giveUp(host string) {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), time.Second)
	defer cancel()
	if err := fetch(r.client, request(ctx, "GET", "http://"+host, nil)); err == nil {
		r.t.Fatal("the request succeeded")
	}
}

// dials is the number of dials with one outcome, and the seconds that they took.
type dials struct {
	Count   uint64
	Seconds float64
}

func TestEachDialIsReportedOnceByItsOwnOutcome(t *testing.T) {
	finishing := silkpool.Config{MaxTotal: 1, FinishOpenings: true}
	for name, c := range map[string]struct {
		cfg  silkpool.Config
		host string
		then func(*fixture) // follows a request to host that has given up
		want map[string]dials
	}{
		"finished": {cfg: finishing, host: "a.test", want: map[string]dials{"a.test ok": {1, 10}}},
		"failed":   {cfg: finishing, host: "refusing.test", want: map[string]dials{"refusing.test connection_refused": {1, 10}}},
		"expired": {
			cfg: silkpool.Config{FinishOpenings: true, OpenTimeout: 5 * time.Second}, host: "a.test",
			want: map[string]dials{"a.test opening_expired": {1, 5}},
		},
		"cancelled for another request": {
			cfg: finishing, host: "a.test", then: func(r *fixture) { r.get("http://b.test") },
			want: map[string]dials{"a.test canceled": {1, 1}, "b.test ok": {1, 10}},
		},
		"taken over": {
			cfg: finishing, host: "a.test", then: func(r *fixture) { r.get("http://a.test") },
			want: map[string]dials{"a.test ok": {1, 10}},
		},
		"taken over and left again": {
			cfg: finishing, host: "a.test", then: func(r *fixture) { r.giveUp("a.test") },
			want: map[string]dials{"a.test ok": {1, 10}},
		},
		"taken over and failed": {
			cfg: finishing, host: "refusing.test",
			then: func(r *fixture) { fetch(r.client, request(r.ctx, "GET", "http://refusing.test", nil)) },
			want: map[string]dials{"refusing.test connection_refused": {1, 10}},
		},
		"CloseIdleConnections": {
			cfg: finishing, host: "a.test", then: (*fixture).CloseIdleConnections,
			want: map[string]dials{"a.test canceled": {1, 1}},
		},
		"Reconfigure": {
			cfg: finishing, host: "a.test", then: func(r *fixture) { reconfigure(r.t, r, finishing) },
			want: map[string]dials{"a.test canceled": {1, 1}},
		},
		"Close": {
			cfg: finishing, host: "a.test", then: func(r *fixture) { r.Close() },
			want: map[string]dials{"a.test pool_closed": {1, 1}},
		},
		"without FinishOpenings":   {host: "a.test", want: map[string]dials{"a.test timeout": {1, 1}}},
		"connected after it ended": {host: "stubborn.test", want: map[string]dials{"stubborn.test timeout": {1, 1}}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c.cfg.DialContext = slowDial
				r := newFixture(t, c.cfg)
				r.giveUp(c.host)
				if c.then != nil {
					c.then(r)
				}
				time.Sleep(2 * dialTime)
				r.wantDials(c.want)
				r.Close()
				r.wantDials(c.want)
			})
		})
	}
}

// wantDials checks the dials by host and error.type, and their totals against Stats.
func (r *fixture) wantDials(want map[string]dials) {
	r.t.Helper()
	got := map[string]dials{}
	var opened, failed uint64
	for _, p := range r.collect()["silkpool.connection.open.duration"].Points {
		got[p.Attrs["server.address"]+" "+cmp.Or(p.Attrs["error.type"], "ok")] = dials{p.Count, p.Value}
		if p.Attrs["error.type"] == "" {
			opened += p.Count
		} else {
			failed += p.Count
		}
	}
	same(r.t, "dials", got, want)
	stats := r.Stats()
	same(r.t, "failures, against Stats", failed, stats.OpenFailed)
	// Stats counts a dial that connects after it has failed under Opened as well.
	same(r.t, "successes, against Stats", opened, stats.Opened-stats.Closed["opened_late"])
}
