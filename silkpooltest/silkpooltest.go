// Package silkpooltest gives a fake http.RoundTripper the failures of a real
// silkpool.Transport, so that you can test a retry loop without a network.
//
// A fake cannot fill in a [silkpool.Receipt] by itself. Each function here records
// one failed RoundTrip on the Receipts in the request's context, closes the
// request's body, and returns the error that the Transport would.
//
// A fake's success is not recorded. So the code under test needs a new Receipt for
// each attempt, as it does with a real Transport.
package silkpooltest

import (
	"io"
	"net/http"

	"github.com/silkpool/silkpool"
	"github.com/silkpool/silkpool/internal/dial"
	"github.com/silkpool/silkpool/internal/httperr"
	"github.com/silkpool/silkpool/internal/receipt"
	"github.com/silkpool/silkpool/pool"
)

// NotSent fails req as if its origin were at its limit. The error is a
// [*silkpool.PoolFullError]. The Receipt reports NotSent and Unprocessed, unless
// req follows a redirect.
func NotSent(req *http.Request) error {
	record(req, receipt.Outcome{})
	origin := dial.OriginOf(req.URL).String()
	return &silkpool.PoolFullError{
		Origin: origin, Partition: dial.PartitionOf(req.Context()), Redirected: req.Response != nil,
		Limit: pool.LimitPerOrigin, Max: 1, Leased: 1, OldestOrigin: origin,
	}
}

// Unprocessed fails req as if the server had closed a reused connection before req
// arrived. The error matches [silkpool.ErrReusedConnClosed] and io.EOF. The Receipt
// reports Reused, and Unprocessed unless req follows a redirect.
func Unprocessed(req *http.Request) error {
	record(req, receipt.Outcome{Wrote: true, Unprocessed: true, Reused: true})
	return httperr.ReusedConnClosed(io.EOF)
}

// InDoubt is like [Unprocessed], but without the proof: the server may have acted
// on req. The Receipt reports only Reused.
func InDoubt(req *http.Request) error {
	record(req, receipt.Outcome{Wrote: true, Reused: true})
	return httperr.ReusedConnClosed(io.EOF)
}

func record(req *http.Request, outcome receipt.Outcome) {
	tracker := receipt.TrackerOf(req.Context())
	tracker.Begin()
	tracker.Return(req, outcome)
	if req.Body != nil {
		req.Body.Close()
	}
}
