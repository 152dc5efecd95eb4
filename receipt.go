package silkpool

import (
	"context"

	"github.com/silkpool/silkpool/internal/receipt"
)

// Receipt tells whether a failed request may be sent again. It rides in the
// context, because Client.Timeout replaces errors and redirects hide hops, and
// covers every silkpool RoundTrip under that context, those under a nested
// Receipt too. Use a new one for each attempt. It is safe for concurrent use.
type Receipt struct{ tracker receipt.Tracker }

// WithReceipt returns a context whose requests are recorded in a new Receipt.
func WithReceipt(ctx context.Context) (context.Context, *Receipt) {
	r := new(Receipt)
	return r.tracker.Attach(ctx), r
}

// NotSent reports whether at least one RoundTrip began, all have returned, and
// none attempted to write a request. Sending again is then safe whatever the
// request does and whatever the peer is. A CONNECT to a proxy is not the request.
func (r *Receipt) NotSent() bool {
	notSent, _, _ := r.tracker.Summary()
	return notSent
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
	_, unprocessed, _ := r.tracker.Summary()
	return unprocessed
}

// Reused reports whether the last RoundTrip to return took an idle connection.
func (r *Receipt) Reused() bool {
	_, _, reused := r.tracker.Summary()
	return reused
}
