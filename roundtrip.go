package silkpool

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptrace"

	"github.com/silkpool/silkpool/h1"
	"github.com/silkpool/silkpool/internal/drainlink"
	"github.com/silkpool/silkpool/internal/httperr"
	"github.com/silkpool/silkpool/internal/observe"
	"github.com/silkpool/silkpool/internal/scratch"
)

// errStale says that an idle connection failed its check, with nothing written.
var errStale = errors.New("silkpool: stale connection")

// RoundTrip sends one request on at most one connection. It never waits for
// capacity and never sends again. It always closes the request's body.
//
// The connection stays leased until the response body has been read to its end
// or closed, unless that body arrived whole with the head.
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	return t.ready().roundTrip(req, nil)
}

func (t *Transport) roundTrip(req *http.Request, report *observe.Conn) (resp *http.Response, err error) {
	receipt := receiptOf(req.Context())
	receipt.noteBegin()
	x := newExchange(t, req)
	defer func() {
		receipt.noteReturn(x.wrote, x.used.Reused)
		if report != nil {
			*report = x.describeConn()
		}
		if resp == nil {
			x.giveUp() // a panic in a hook comes through here too
		}
		x.recycle()
	}()

	if err := x.prepare(); err != nil {
		return nil, err
	}
	// Passing over a stale connection is no replay: it has not been written to.
	for err = errStale; err == errStale; {
		if err = x.checkOut(); err == nil {
			err = x.send()
		}
	}
	if err == nil {
		resp, err = x.receive()
	}
	if err != nil {
		return nil, x.explain(err)
	}
	return resp, nil
}

// prepare does all that can fail without a connection.
func (x *exchange) prepare() (err error) {
	cfg := &x.t.cfg
	if x.t.invalid != nil {
		return x.t.invalid
	}
	if err := validate(x.req); err != nil {
		return err
	}
	if x.ctx.Err() != nil {
		return x.explain(nil)
	}
	if x.to, err = x.t.routes.Route(x.req); err != nil {
		return err
	}
	opts := h1.Options{
		OfferGzip:       !cfg.DisableCompression,
		Close:           cfg.DisableKeepAlives,
		ContinueTimeout: cfg.ExpectContinueTimeout,
		Trace:           x.trace,
	}
	opts.ProxyAuthorization, opts.Forward = x.to.Forwards()
	x.prepared = true
	if err := x.out.Prepare(x.req, opts); err != nil {
		return err
	}
	if x.trace != nil && x.trace.GetConn != nil {
		x.trace.GetConn(x.to.FirstHop())
	}
	return nil
}

// checkOut gives the exchange a connection, idle or new.
func (x *exchange) checkOut() error {
	if isClosed(x.cancel) {
		return x.canceled(httperr.ErrCanceledConnecting)
	}
	slot, err := x.t.conns.Checkout(x.ctx, x.to.Key)
	if err != nil {
		return fromPool(err)
	}
	if !slot.Reused {
		ctx, stop := x.openingContext()
		defer stop()
		if err := x.t.open(ctx, &slot, x.to); err != nil {
			return err
		}
	}
	return x.attach(slot)
}

// send writes the request, or starts its upload. It returns errStale, having
// dropped the connection, if that turns out to be dead or to have spoken.
func (x *exchange) send() (err error) {
	c, unchecked := x.slot.Resource, x.slot.Reused
	x.out.Probe()
	if x.trace != nil {
		// Hooks must hear only of the connection that is used, before they hear of the head.
		if unchecked && !c.Quiet() {
			return x.dropStale()
		}
		if unchecked = false; x.trace.GotConn != nil {
			x.trace.GotConn(httptrace.GotConnInfo{Conn: c.NetConn(), Reused: x.slot.Reused, WasIdle: x.slot.Reused, IdleTime: x.slot.IdleFor})
		}
	}
	if x.encoded == nil {
		x.buf = scratch.Get()
		if x.encoded, err = x.out.Encode(x.buf[:0]); err != nil {
			return err
		}
	}
	return x.transmit(unchecked)
}

// delivery is a Response and what usually hangs from it, in one allocation.
type delivery struct {
	resp   http.Response
	body   body
	values [8]string
}

// receive reads the head, and decides who holds the connection from here on.
func (x *exchange) receive() (*http.Response, error) {
	x.releaseEncoded()
	c, d := x.slot.Resource, new(delivery)
	resp := &d.resp
	x.in.Reset(x, &x.out, x.t.cfg.MaxResponseHeaderBytes)
	if err := x.in.ReadHead(resp, d.values[:]); err != nil {
		return nil, x.headError(err)
	}
	x.noteHead()
	resp.Request, resp.TLS = x.req, c.tls
	x.lastUse = x.to.ClosesUnannounced(resp)

	switch {
	case x.in.Verdict(true) == h1.Upgraded:
		stream, err := x.handOver()
		if err != nil {
			return nil, err
		}
		resp.Body = stream
	case x.in.Ended():
		resp.Body = http.NoBody
		if x.complete() {
			drainlink.MarkReusable(resp)
		}
	case x.in.Whole() && x.requestEnded():
		resp.Body = d.body.copyOut(x, resp)
	default:
		// A Header that the caller keeps holds d, which must not hold the body in turn.
		resp = new(*resp)
		resp.Body = streamBody(x, resp)
	}
	return resp, nil
}

// headError turns a failure to read the head into the error that callers know.
func (x *exchange) headError(err error) error {
	switch {
	case x.in.Began():
		return httperr.Broken(err)
	case x.slot.Reused && httperr.IsHangup(err):
		return x.reusedConnClosed(err)
	}
	return err
}

// explain returns what really ended the exchange: an I/O error is often only
// the effect of a cancel or a timeout closing the connection.
func (x *exchange) explain(err error) error {
	if x.ctx.Err() != nil {
		x.letClientTimeoutFire()
		return context.Cause(x.ctx)
	}
	if cause := x.abortCause(); cause != nil {
		return cause
	}
	return err
}
