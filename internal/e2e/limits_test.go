package e2e

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/silkpool/silkpool"
	"github.com/silkpool/silkpool/internal/wiretest"
	"github.com/silkpool/silkpool/pool"
)

func TestBoundedUnderMoreCallersThanSlots(t *testing.T) {
	server := wiretest.Serve(t, func(c *wiretest.Conn) {
		for i := 0; i < 3 && c.Request() != nil; i++ {
			c.Send(map[bool]string{false: wiretest.OK, true: "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\nok"}[i == 2])
		}
	})
	var m meter
	tr := newTransport(t, silkpool.Config{MaxPerOrigin: 3, DialContext: m.dial})
	var callers sync.WaitGroup
	for range 16 {
		callers.Go(func() {
			for range 100 {
				if _, err := get(t, tr, server.URL); err != nil && !errors.Is(err, silkpool.ErrPoolFull) {
					t.Error(err)
				}
			}
		})
	}
	callers.Wait()
	if sockets, slots := m.peak.Load(), tr.Stats().Peak; sockets > 3 || slots > 3 || sockets == 0 {
		t.Errorf("peak of %d sockets and %d slots, want 1 to 3", sockets, slots)
	}
}

func TestFullPoolRefusesAtOnceWithoutDialling(t *testing.T) {
	a, b := wiretest.Serve(t, sendThenHold(halfSent)), wiretest.Serve(t, sendThenHold(halfSent))
	var m meter
	tr := newTransport(t, silkpool.Config{MaxTotal: 3, MaxPerOrigin: 2, DialContext: m.dial})
	for _, url := range []string{a.URL, a.URL, b.URL} {
		defer start(t, context.Background(), tr, url).Body.Close()
	}

	for field, want := range map[string]silkpool.PoolFullError{
		"MaxPerOrigin": {Origin: a.URL, Limit: pool.LimitPerOrigin, Max: 2, Leased: 2, OldestOrigin: a.URL, OldestUnread: true},
		"MaxTotal":     {Origin: b.URL, Limit: pool.LimitTotal, Max: 3, Leased: 3, OldestOrigin: a.URL, OldestUnread: true},
	} {
		body := newTrackedBody("x")
		_, err := tr.RoundTrip(newRequest(t, context.Background(), "POST", want.Origin+"/?token=secret", body))
		got, ok := errors.AsType[*silkpool.PoolFullError](err)
		if !ok || !errors.Is(err, silkpool.ErrPoolFull) || isTimeout(err) {
			t.Fatalf("error = %#v, want a refusal", err)
		}
		if diff := cmp.Diff(want, *got, cmpopts.IgnoreFields(want, "OldestAge")); diff != "" || got.OldestAge <= 0 {
			t.Errorf("OldestAge %v, and (-want +got):\n%s", got.OldestAge, diff)
		}
		if text := err.Error(); !strings.Contains(text, field) || strings.Contains(text, "secret") {
			t.Errorf("text = %q, want it to name %s and no more of the URL", text, field)
		}
		if body.closes.Load() != 1 {
			t.Errorf("body closed %d times", body.closes.Load())
		}
	}
	if stats := tr.Stats(); m.dials.Load() != 3 || stats.RefusedTotal != 1 || stats.RefusedPerOrigin != 1 {
		t.Errorf("%d dials, %+v", m.dials.Load(), stats)
	}
}

func TestSpellingsOfOneOriginShareItsSlots(t *testing.T) {
	server := wiretest.Serve(t, wiretest.Reply(wiretest.OK))
	tr := newTransport(t, silkpool.Config{DialContext: dialTo(server.Addr)})
	for _, url := range []string{"http://xn--bcher-kva.test", "http://BÜCHER.test:80", "http://XN--bcher-kva.TEST:080/x"} {
		getOK(t, tr, url)
	}
	want := []silkpool.OriginStats{{Origin: "http://xn--bcher-kva.test:80", Idle: 1, MaxPerOrigin: 8, IdleConnTimeout: 30 * time.Second}}
	if diff := cmp.Diff(want, tr.Stats().Origins); diff != "" || server.Accepted() != 1 {
		t.Errorf("%d connections, and (-want +got):\n%s", server.Accepted(), diff)
	}
}

func TestIdleConnectionIsClosedBeforeItsReplacementIsDialled(t *testing.T) {
	a, b := wiretest.Serve(t, wiretest.Reply(wiretest.OK)), wiretest.Serve(t, wiretest.Reply(wiretest.OK))
	var m meter
	tr := newTransport(t, silkpool.Config{MaxTotal: 1, DialContext: m.dial})
	getOK(t, tr, a.URL)
	getOK(t, tr, b.URL)
	wantClosed(t, tr, closed{"evicted": 1})
	if m.peak.Load() != 1 {
		t.Errorf("%d sockets at once", m.peak.Load())
	}
}

func TestSlotIsFreeWhenTheCallerSeesTheEnd(t *testing.T) {
	endings := map[string]func(resp *http.Response, cancel func()){
		"Close":        func(resp *http.Response, _ func()) { resp.Body.Close() },
		"cancel, Read": func(resp *http.Response, cancel func()) { cancel(); io.ReadAll(resp.Body) },
		"cancel, Close": func(resp *http.Response, cancel func()) {
			cancel()
			resp.Body.Close()
		},
		"Close during Read": func(resp *http.Response, _ func()) {
			go io.ReadAll(resp.Body)
			resp.Body.Close()
		},
		"Read during Close": func(resp *http.Response, _ func()) {
			go resp.Body.Close()
			io.ReadAll(resp.Body)
		},
	}
	server := wiretest.Serve(t, sendThenHold(halfSent))
	for name, end := range endings {
		t.Run(name, func(t *testing.T) {
			tr := newTransport(t, silkpool.Config{MaxTotal: 1})
			for range 100 {
				ctx, cancel := context.WithCancel(context.Background())
				end(start(t, ctx, tr, server.URL), cancel)
				wantCounts(t, tr, 0, 0, 0)
				cancel()
			}
		})
	}
}

func TestBodyThatCameWithItsHeadHoldsNoSlot(t *testing.T) {
	long := strings.Repeat("x", 5000)
	for reply, want := range map[string]string{
		wiretest.OK:                       "ok",
		"HTTP/1.1 204 No Content\r\n\r\n": "",
		"HTTP/1.1 200 OK\r\nContent-Length: 5000\r\n\r\n" + long:                             long,
		"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\no\r\n1\r\nk\r\n0\r\n\r\n": "ok",
	} {
		server := wiretest.Serve(t, wiretest.Reply(reply))
		tr := newTransport(t, silkpool.Config{MaxTotal: 1})
		first, second := start(t, context.Background(), tr, server.URL), start(t, context.Background(), tr, server.URL)
		wantCounts(t, tr, 0, 0, 1)
		for _, resp := range []*http.Response{second, first} {
			if got, err := io.ReadAll(resp.Body); string(got) != want || err != nil {
				t.Errorf("body = %.20q, %v; want %.20q", got, err, want)
			}
		}
	}
}

func TestPanicInAHookFreesTheSlot(t *testing.T) {
	server := wiretest.Serve(t, wiretest.Reply(wiretest.OK))
	for name, trace := range map[string]*httptrace.ClientTrace{
		"ConnectStart":         {ConnectStart: func(string, string) { panic("hook") }},
		"GotConn":              {GotConn: func(httptrace.GotConnInfo) { panic("hook") }},
		"WroteHeaders":         {WroteHeaders: func() { panic("hook") }},
		"GotFirstResponseByte": {GotFirstResponseByte: func() { panic("hook") }},
	} {
		t.Run(name, func(t *testing.T) {
			tr := newTransport(t, silkpool.Config{})
			defer func() {
				if got := recover(); got != "hook" {
					t.Errorf("recovered %v", got)
				}
				wantCounts(t, tr, 0, 0, 0)
			}()
			start(t, httptrace.WithClientTrace(context.Background(), trace), tr, server.URL)
		})
	}
}
