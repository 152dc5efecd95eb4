//go:build linux

package idlerace_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptrace"
	"testing"

	"github.com/silkpool/silkpool"
	"github.com/silkpool/silkpool/internal/test/wiretest"
)

var crossedPOST = scenario{setting: setting{plain, small, true}, server: closesFirst}

// proveUnder makes a request that its own Receipt proves, under a context from
// nest. Each try calls nest anew.
func proveUnder(t *testing.T, nest func(*fixture) context.Context) {
	t.Helper()
	eventually(t, "a proof", func() bool {
		s := crossedPOST.start(t)
		return s.run(nest(s)).unprocessed
	})
}

func TestAReceiptWithoutARequestProvesNothing(t *testing.T) {
	if _, receipt := silkpool.WithReceipt(t.Context()); receipt.Unprocessed() {
		t.Error("Unprocessed is true")
	}
}

func TestAnOuterReceiptHearsTheProof(t *testing.T) {
	t.Parallel()
	var outer *silkpool.Receipt
	proveUnder(t, func(*fixture) (ctx context.Context) {
		ctx, outer = silkpool.WithReceipt(t.Context())
		return ctx
	})
	if !outer.Unprocessed() || outer.NotSent() {
		t.Errorf("Unprocessed %t, NotSent %t; want only the first", outer.Unprocessed(), outer.NotSent())
	}
}

func TestAnOuterReceiptNeedsEveryRequestCleared(t *testing.T) {
	t.Parallel()
	for name, other := range map[string]struct {
		url     func(*testing.T) string
		cleared bool
	}{
		"answered": {func(t *testing.T) string { return wiretest.Serve(t, wiretest.Reply(wiretest.OK)).URL }, false},
		"dropped":  {func(t *testing.T) string { return wiretest.Serve(t, func(c *wiretest.Conn) { c.Request() }).URL }, false},
		"not sent": {func(*testing.T) string { return "http://127.0.0.1:1" }, true}, // nothing listens there in our namespace
	} {
		for _, order := range []string{"before", "after"} {
			parallel(t, name+" "+order, func(t *testing.T) {
				var ctx context.Context
				var outer *silkpool.Receipt
				var last *fixture
				proveUnder(t, func(s *fixture) context.Context {
					ctx, outer = silkpool.WithReceipt(t.Context())
					last = s
					if order == "before" {
						s.post(ctx, other.url(t), nil)
					}
					return ctx
				})
				if order == "after" {
					last.post(ctx, other.url(t), nil)
				}
				if outer.Unprocessed() != other.cleared {
					t.Errorf("Unprocessed is %t", outer.Unprocessed())
				}
			})
		}
	}
}

func TestARequestInFlightWithholdsTheProof(t *testing.T) {
	t.Parallel()
	var ctx context.Context
	var outer *silkpool.Receipt
	var last *fixture
	proveUnder(t, func(s *fixture) context.Context {
		ctx, outer = silkpool.WithReceipt(t.Context())
		last = s
		return ctx
	})
	during := true
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { during = outer.Unprocessed() }})
	_, err := last.post(ctx, last.url, nil)
	check(t, err)
	if during {
		t.Error("Unprocessed is true while a second request is about to be written")
	}
}

func TestACloseThatCrossesTheSecondHopClearsNoReceipt(t *testing.T) {
	t.Parallel()
	s := crossedPOST.start(t)
	first := wiretest.Serve(t, wiretest.Reply("HTTP/1.1 307 Go On\r\nLocation: "+s.url+"\r\nContent-Length: 0\r\n\r\n"))
	var hop *silkpool.Receipt
	s.client.CheckRedirect = func(req *http.Request, _ []*http.Request) error {
		var ctx context.Context
		ctx, hop = silkpool.WithReceipt(s.withCrossing(req.Context()))
		*req = *req.WithContext(ctx)
		return nil
	}
	ctx, whole := silkpool.WithReceipt(t.Context())
	_, err := s.post(ctx, first.URL, small.open())
	if !errors.Is(err, silkpool.ErrReusedConnClosed) || whole.Unprocessed() || hop.Unprocessed() {
		t.Errorf("error %v; Unprocessed %t for the whole call and %t for the hop", err, whole.Unprocessed(), hop.Unprocessed())
	}
}

// Client.Timeout replaces the request's context, and would replace the error.
func TestTheProofPassesThroughClientTimeout(t *testing.T) {
	t.Parallel()
	proveUnder(t, func(s *fixture) context.Context {
		s.client.Timeout = patience
		return t.Context()
	})
}
