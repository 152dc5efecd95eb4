// Package receipt holds the state behind a silkpool.Receipt, which the Transport
// and package silkpooltest both fill in.
package receipt

import (
	"context"
	"net/http"
	"sync"
)

// Tracker records the RoundTrips under one context. A nil *Tracker records nothing.
type Tracker struct {
	outer *Tracker

	mu       sync.Mutex
	began    int
	returned int
	sent     bool
	inDoubt  bool // something was sent, with no proof that it went unprocessed
	reused   bool
}

// Outcome is how one RoundTrip ended.
type Outcome struct {
	Wrote       bool // it attempted to write the request
	Unprocessed bool // that provably did not reach the server's application
	Reused      bool
}

type contextKey struct{}

// Attach returns a context whose RoundTrips are recorded in the new Tracker t, and
// in those that ctx has.
func (t *Tracker) Attach(ctx context.Context) context.Context {
	t.outer = TrackerOf(ctx)
	return context.WithValue(ctx, contextKey{}, t)
}

// TrackerOf returns the innermost Tracker of ctx, or nil.
func TrackerOf(ctx context.Context) *Tracker {
	t, _ := ctx.Value(contextKey{}).(*Tracker)
	return t
}

// Begin records the start of a RoundTrip.
func (t *Tracker) Begin() {
	for ; t != nil; t = t.outer {
		t.mu.Lock()
		t.began++
		t.mu.Unlock()
	}
}

// Return records its end.
func (t *Tracker) Return(req *http.Request, o Outcome) {
	// The request that led to a redirect was processed, even if another transport sent it.
	redirected := req.Response != nil
	for ; t != nil; t = t.outer {
		t.mu.Lock()
		t.returned++
		t.sent = t.sent || redirected || o.Wrote
		t.inDoubt = t.inDoubt || redirected || o.Wrote && !o.Unprocessed
		t.reused = o.Reused
		t.mu.Unlock()
	}
}

// Summary returns the answers of the like-named methods of silkpool.Receipt.
func (t *Tracker) Summary() (notSent, unprocessed, reused bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	settled := t.began > 0 && t.returned == t.began
	return settled && !t.sent, settled && !t.inDoubt, t.reused
}
