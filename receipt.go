package silkpool

import (
	"context"
	"sync"
)

// Receipt tells whether a request was provably not sent. It rides in the
// context, because Client.Timeout replaces errors and redirects hide hops, and
// covers every silkpool RoundTrip under that context, those under a nested
// Receipt too. Use a new one for each attempt. It is safe for concurrent use.
type Receipt struct {
	outer *Receipt

	mu       sync.Mutex
	began    int
	returned int
	wrote    bool
	reused   bool
}

type receiptKey struct{}

// WithReceipt returns a context whose requests are recorded in a new Receipt.
func WithReceipt(ctx context.Context) (context.Context, *Receipt) {
	r := &Receipt{outer: receiptOf(ctx)}
	return context.WithValue(ctx, receiptKey{}, r), r
}

// NotSent reports whether at least one RoundTrip began, all have returned, and
// none attempted to write a request. Only then is sending again safe whatever
// the request does. False means "maybe sent". A CONNECT to a proxy is not the
// request.
func (r *Receipt) NotSent() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.began > 0 && r.returned == r.began && !r.wrote
}

// Reused reports whether the last RoundTrip to return took an idle connection.
func (r *Receipt) Reused() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.reused
}

func receiptOf(ctx context.Context) *Receipt {
	r, _ := ctx.Value(receiptKey{}).(*Receipt)
	return r
}

func (r *Receipt) noteBegin() {
	for ; r != nil; r = r.outer {
		r.mu.Lock()
		r.began++
		r.mu.Unlock()
	}
}

func (r *Receipt) noteReturn(wrote, reused bool) {
	for ; r != nil; r = r.outer {
		r.mu.Lock()
		r.returned++
		r.wrote, r.reused = r.wrote || wrote, reused
		r.mu.Unlock()
	}
}
