// Package exchange drives one request and its response over a socket: the check
// before reuse, the write or the upload, the head, and who holds the connection
// after that.
package exchange

import (
	"cmp"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"time"

	"github.com/silkpool/silkpool/h1"
	"github.com/silkpool/silkpool/internal/call"
	"github.com/silkpool/silkpool/internal/httperr"
	"github.com/silkpool/silkpool/internal/scratch"
	"github.com/silkpool/silkpool/internal/socket"
)

// ErrStale says that an idle connection failed its check, with nothing written.
var ErrStale = errors.New("silkpool: stale connection")

// Options are the like-named fields of silkpool.Config, with their defaults.
type Options struct {
	DisableCompression, DisableKeepAlives        bool
	ExpectContinueTimeout, ResponseHeaderTimeout time.Duration
	StallTimeout, DrainOnClose                   time.Duration
	MaxResponseHeaderBytes                       int64
}

// Exchange is one request on the wire: Prepare, Send, ReadHead and Deliver. It
// belongs to RoundTrip, and then to the response's body.
type Exchange struct {
	call *call.Call
	opts *Options
	req  *http.Request
	sock *socket.Conn

	out     h1.Request
	in      h1.Reader
	buf     *scratch.Buffer // backs encoded
	encoded []byte
	wrote   bool    // a write of the request was attempted
	whole   bool    // RoundTrip itself wrote all of it
	upload  *upload // nil unless a goroutine writes
	stall   *stall  // nil until StallTimeout has something to watch
}

// Prepare does all that can fail without a connection. If the request goes to a
// forward proxy, proxyAuth is its Proxy-Authorization.
func (x *Exchange) Prepare(c *call.Call, req *http.Request, opts *Options, proxyAuth string, forward bool) error {
	x.call, x.req, x.opts = c, req, opts
	c.SetSender(&x.out)
	return x.out.Prepare(req, h1.Options{
		Forward: forward, ProxyAuthorization: proxyAuth, UpgradeOnlyIfAsked: true,
		OfferGzip:       !opts.DisableCompression,
		Close:           opts.DisableKeepAlives,
		ContinueTimeout: opts.ExpectContinueTimeout,
		Trace:           c.Trace,
	})
}

// Wrote reports whether a write of the request was attempted.
func (x *Exchange) Wrote() bool { return x.wrote }

// Send writes the request, or starts its upload. After ErrStale it may be called
// again with another connection.
func (x *Exchange) Send(sock *socket.Conn, info httptrace.GotConnInfo) (err error) {
	x.sock = sock
	x.out.Probe()
	if t := x.call.Trace; t != nil && hearsBeforeWrite(t) {
		// These hooks must hear only of the connection that is used.
		if !sock.Check() {
			return ErrStale
		}
		if info.Conn = sock.NetConn(); t.GotConn != nil {
			t.GotConn(info)
		}
	}
	if x.encoded == nil {
		x.buf = scratch.Get()
		if x.encoded, err = x.out.Encode(x.buf[:0]); err != nil {
			return err
		}
	}
	if !x.out.Streams() && sock.Takes(len(x.encoded)) {
		return x.offer()
	}
	if !sock.Check() {
		return ErrStale
	}
	if err := x.call.Send(); err != nil {
		return err
	}
	sock.Mark()
	x.startUpload()
	return nil
}

func hearsBeforeWrite(t *httptrace.ClientTrace) bool {
	return t.GotConn != nil || t.WroteHeaderField != nil || t.WroteHeaders != nil || t.WroteRequest != nil
}

// offer is the usual way out: check, write and wait in one step, on this goroutine.
func (x *Exchange) offer() error {
	if err := x.call.Send(); err != nil {
		return err
	}
	x.awaitHead()
	x.sock.Mark()
	outcome, err := x.sock.Offer(x.encoded, x.buf)
	if outcome == socket.Unwritten {
		return cmp.Or(err, ErrStale)
	}
	x.wrote, x.buf, x.encoded = true, nil, nil
	switch {
	case outcome == socket.LeftOver:
		x.call.AwaitHead(0, nil)
		x.startUpload()
	case err != nil:
		x.writeFailed(httperr.ConnError{Err: err})
	default:
		x.whole = true
	}
	return nil
}

func (x *Exchange) awaitHead() {
	if limit := x.opts.ResponseHeaderTimeout; limit > 0 {
		x.call.AwaitHead(limit, httperr.ErrHeaderTimeout)
	}
}

// ReadHead reads the final head. Its error is an httperr.ConnError.
func (x *Exchange) ReadHead() (*Reply, error) {
	reply, room := newReply(x.req)
	x.in.Reset((*source)(x), &x.out, x.opts.MaxResponseHeaderBytes)
	if err := x.in.ReadHead(&reply.Response, room); err != nil {
		defer x.in.Release()
		return nil, httperr.ConnError{Err: err, Midway: x.in.Began(), Answered: x.in.Began()}
	}
	x.call.Head()
	return reply, nil
}

// source is the connection as x.in reads it.
type source Exchange

func (x *source) Read(p []byte) (int, error) {
	x.stall.set(reading, true)
	n, err := x.sock.Read(p)
	x.stall.set(reading, false)
	if err == io.EOF {
		// Some connections answer our own Close with EOF, which would pass for the end of a body.
		err = cmp.Or(x.call.Cause(), err)
	}
	return n, err
}

// Finish ends an exchange whose response has been read to its end, and reports
// whether the connection was kept.
func (x *Exchange) Finish() (kept bool) {
	why := x.in.Verdict(true)
	if why == "" && !x.awaitRequestSent() {
		why = h1.RequestUnfinished
	}
	x.in.Release()
	return x.call.End(call.Ending{Why: call.Reason(why), KeepAlive: x.in.KeepAlive()})
}
