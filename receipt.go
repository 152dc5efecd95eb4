package silkpool

import (
	"context"
	"sync"
)

// Receipt tells whether a failed request may be sent again. It rides in the
// context, because Client.Timeout replaces errors and redirects hide hops, and
// covers every silkpool RoundTrip under that context, those under a nested
// Receipt too. Use a new one for each attempt. It is safe for concurrent use.
type Receipt struct {
	outer *Receipt

	mu       sync.Mutex
	began    int
	returned int
	wrote    bool
	inDoubt  bool // something was written, with no proof that it went unprocessed
	reused   bool
}

type receiptKey struct{}

// WithReceipt returns a context whose requests are recorded in a new Receipt.
func WithReceipt(ctx context.Context) (context.Context, *Receipt) {
	r := &Receipt{outer: receiptOf(ctx)}
	return context.WithValue(ctx, receiptKey{}, r), r
}

// NotSent reports whether at least one RoundTrip began, all have returned, and
// none attempted to write a request. Sending again is then safe whatever the
// request does and whatever the peer is. A CONNECT to a proxy is not the request.
func (r *Receipt) NotSent() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.began > 0 && r.returned == r.began && !r.wrote
}

// Unprocessed reports whether at least one RoundTrip began, all have returned,
// and each either attempted no write or provably did not reach the server's
// application. False means "maybe processed". There are two proofs:
//
//   - The server had closed before the request arrived: the stream ended cleanly
//     with no response, and the server's kernel answered the request with a reset
//     and acknowledged none of it. This needs Linux and a direct, unwrapped TCP
//     connection, and delays the error by up to two round trips and 50 ms.
//   - A TLS 1.3 server answered a connection's first request by refusing the
//     client's certificate.
//
// Unlike NotSent, this trusts the peer a little. It is fooled by a server or TCP
// relay that half-closes, still reads or forwards the request, and resets before
// it acknowledges, and by a server that reads a request and then refuses the
// certificate. Keep an idempotency key on what you resend.
func (r *Receipt) Unprocessed() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.began > 0 && r.returned == r.began && !r.inDoubt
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

func (r *Receipt) noteReturn(wrote, unprocessed, reused bool) {
	for ; r != nil; r = r.outer {
		r.mu.Lock()
		r.returned++
		r.wrote, r.inDoubt, r.reused = r.wrote || wrote, r.inDoubt || wrote && !unprocessed, reused
		r.mu.Unlock()
	}
}
