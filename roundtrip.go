package silkpool

import (
	"context"
	"fmt"
	"net/http"
	"sync"

	"github.com/silkpool/silkpool/internal/call"
	"github.com/silkpool/silkpool/internal/conns"
	"github.com/silkpool/silkpool/internal/dial"
	"github.com/silkpool/silkpool/internal/exchange"
	"github.com/silkpool/silkpool/internal/httperr"
	"github.com/silkpool/silkpool/internal/observe"
	"github.com/silkpool/silkpool/internal/task"
)

// RoundTrip sends one request on at most one connection. It never waits for
// capacity and never sends again. It always closes the request's body.
//
// The connection stays leased until the response body has been read to its end
// or closed, unless that body arrived whole with the head.
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	return t.ready().roundTrip(req, nil)
}

// trip is the three owners of one request, in one recyclable allocation.
type trip struct {
	call     call.Call         // owns cancellation
	seat     conns.Seat        // owns the slot
	exchange exchange.Exchange // owns the wire
}

var trips = sync.Pool{New: func() any { return new(trip) }}

func (t *Transport) roundTrip(req *http.Request, used *observe.Conn) (resp *http.Response, err error) {
	r, receipt := trips.Get().(*trip), receiptOf(req.Context())
	r.call.Begin(req)
	receipt.noteBegin()
	// unprocessed is set if what was written provably did not reach the application.
	var unprocessed bool
	defer func() { r.leave(resp != nil, unprocessed, receipt) }() // after a panic or Goexit too

	if err := t.prepare(r, req); err != nil {
		return nil, err
	}
	if err := t.send(r, req, used); err != nil {
		if refusal := t.asRefusal(err, req, r.seat.To.Key); refusal != nil {
			return nil, refusal
		}
		return nil, r.explain(err)
	}
	reply, err := r.exchange.ReadHead()
	if err != nil {
		unprocessed = receipt != nil && r.seat.Unprocessed(err.(httperr.ConnError))
		return nil, r.explain(err)
	}
	r.seat.Receive(&reply.Response)
	if resp, err = r.exchange.Deliver(reply, &r.seat.To); err != nil {
		return nil, r.explain(err)
	}
	return resp, nil
}

// prepare does all that can fail without a connection.
func (t *Transport) prepare(r *trip, req *http.Request) (err error) {
	if t.invalid != nil {
		return t.invalid
	}
	if err := exchange.Validate(req); err != nil {
		return err
	}
	if err := r.call.Context.Err(); err != nil {
		return r.call.Explain(err)
	}
	to := &r.seat.To
	if *to, err = t.route(req); err != nil {
		return err
	}
	proxyAuth, forward := to.Forwards()
	if err := r.exchange.Prepare(&r.call, req, &t.wire, proxyAuth, forward); err != nil {
		return err
	}
	if trace := r.call.Trace; trace != nil && trace.GetConn != nil {
		trace.GetConn(to.FirstHop())
	}
	return nil
}

func (t *Transport) route(req *http.Request) (to dial.Target, err error) {
	to, err = t.routes.Route(req)
	to.Key.Partition, _ = req.Context().Value(partitionKey{}).(string)
	return to, err
}

// send acquires a connection and starts the request on it. Passing over a stale
// one is no replay: it has not been written to.
func (t *Transport) send(r *trip, req *http.Request, used *observe.Conn) error {
	for {
		if err := t.conns.Acquire(&r.seat, &r.call, req); err != nil {
			return err
		}
		if used != nil {
			*used = r.seat.Describe()
		}
		if err := r.exchange.Send(r.seat.Socket()); err != exchange.ErrStale {
			return err
		}
		if used != nil {
			*used = observe.Conn{}
		}
		if err := r.seat.DropStale(); err != nil {
			return err
		}
	}
}

// explain ends a failed call, and ranks its errors: the context's cause, the
// cause that ended the call first, a reused connection that closed, a broken one,
// and last err itself.
func (r *trip) explain(err error) error {
	r.call.End(call.Ending{Why: call.Failed, Cause: err})
	task.Repanic(r.call.Cause())
	err = r.call.Explain(err)
	failure, ok := err.(httperr.ConnError)
	switch {
	case !ok:
		return err
	case failure.HungUp() && r.seat.Reused():
		return reusedConnClosedError{failure.Err}
	case failure.HungUp() && r.seat.MayNeedH2():
		return fmt.Errorf("%w (the server declined http/1.1 and may need HTTP/2; silkpool speaks HTTP/1 only)", failure.Plain())
	}
	return r.seat.To.Redact(failure.Plain())
}

func (r *trip) leave(delivered, unprocessed bool, receipt *Receipt) {
	defer receipt.noteReturn(r.exchange.Wrote(), unprocessed, r.seat.Reused())
	if r.call.Leave(delivered) {
		r.call.Reset()
		r.seat, r.exchange = conns.Seat{}, exchange.Exchange{}
		trips.Put(r)
	}
}

type partitionKey struct{}

// WithPartition names whom the requests under the returned context are for: a
// tenant, a merchant, a priority. The innermost name counts, and "" clears it.
//
// Partitions never share a connection or a resumed TLS session, so
// GetClientCertificate may choose by the context. They do share MaxTotal and
// MaxPerOrigin, and Config.MaxPerPartition bounds each one.
func WithPartition(ctx context.Context, name string) context.Context {
	return context.WithValue(ctx, partitionKey{}, name)
}
