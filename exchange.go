package silkpool

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptrace"
	"sync"
	"time"

	"github.com/silkpool/silkpool/h1"
	"github.com/silkpool/silkpool/internal/dial"
	"github.com/silkpool/silkpool/internal/observe"
	"github.com/silkpool/silkpool/internal/scratch"
	"github.com/silkpool/silkpool/pool"
)

// exchange is one request, from RoundTrip until its slot is refunded.
//
// It must never point to its Response or body: a dropped body is reclaimed only
// if the exchange, which contexts and timers hold, does not keep it alive.
type exchange struct {
	t      *Transport
	req    *http.Request
	ctx    context.Context
	cancel <-chan struct{} // Request.Cancel
	trace  *httptrace.ClientTrace
	to     dial.Target

	// These belong to RoundTrip, and the reading half then passes to the body.
	out      h1.Request
	in       h1.Reader
	buf      *scratch.Buffer // backs encoded
	encoded  []byte
	prepared bool // out is in charge of closing the request body
	wrote    bool // a write of the request was attempted
	lastUse  bool // the peer will close, though its response does not say so
	used     observe.Conn
	stall    *time.Timer // for reads
	writes   writeState  // the uploader's, if there is one

	// mu guards changes to all below. It is held throughout finish, so that
	// nobody sees the exchange ended before its slot is free.
	mu       sync.Mutex
	slot     lease
	leasedAt time.Time // set only if someone observes
	upload   *upload
	watch    watchers
	gotHead  bool
	shared   bool // another goroutine may still reach x, so it is not recycled
	ended    bool
	cause    error // why it was aborted, if it was
}

var exchanges = sync.Pool{New: func() any { return new(exchange) }}

func newExchange(t *Transport, req *http.Request) *exchange {
	x := exchanges.Get().(*exchange)
	x.t, x.req, x.ctx = t, req, req.Context()
	x.trace = httptrace.ContextClientTrace(x.ctx)
	//lint:ignore SA1019 http.Client itself sets it, for Client.Timeout
	x.cancel = req.Cancel
	return x
}

// recycle is RoundTrip's last act. Shutdown finds exchanges by their connection
// without marking them shared, so none is recycled once it has begun to.
func (x *exchange) recycle() {
	x.mu.Lock()
	private := x.ended && !x.shared
	x.mu.Unlock()
	if private && x.t.aborting.Err() == nil {
		*x = exchange{}
		exchanges.Put(x)
	}
}

// attach makes slot the exchange's to give back, and starts watching for a cancel.
func (x *exchange) attach(slot lease) error {
	x.mu.Lock()
	defer x.mu.Unlock()
	slot.Resource.user.Store(x)
	if x.t.aborting.Err() != nil {
		x.finishLocked(reasonAborted, ErrAborted)
	}
	if x.ended {
		slot.Discard(reasonAborted)
		return x.cause
	}
	x.slot = slot
	x.used = observe.Conn{Acquired: true, Reused: slot.Reused}
	if len(x.t.observers.list()) > 0 {
		x.leasedAt = time.Now()
	}
	x.watchCancel()
	return nil
}

// dropStale closes a connection that failed its check, and leaves the exchange
// ready for another.
func (x *exchange) dropStale() error {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.used = observe.Conn{}
	if x.ended {
		return x.cause // the check failed because an abort closed the connection
	}
	x.stopHeadTimer()
	slot := x.slot
	x.slot = lease{}
	slot.Resource.user.Store(nil)
	defer slot.Discard(reasonStale)
	slot.Resource.Abort()
	return errStale
}

// reusedConnClosed also drops the connections that were idle for longer, since
// whatever closed this one has probably closed them too.
func (x *exchange) reusedConnClosed(cause error) error {
	x.slot.PurgeOlder(reasonPurged)
	return reusedConnClosedError{cause}
}

// complete ends an exchange whose response has been read to its end, and
// reports whether the connection was kept.
func (x *exchange) complete() bool {
	why := x.verdict()
	x.in.Release()
	if hint := x.in.KeepAlive(); hint > 0 {
		x.slot.Resource.keepAlive = hint
	}
	offered, refusal := x.finish(why, nil)
	if offered && x.trace != nil && x.trace.PutIdleConn != nil {
		var err error
		if refusal != "" {
			err = errors.New("silkpool: connection not kept: " + string(refusal))
		}
		x.trace.PutIdleConn(err)
	}
	return offered && refusal == ""
}

// verdict returns why the connection may not be reused, or "".
func (x *exchange) verdict() pool.Reason {
	why := x.in.Verdict(true)
	if why == "" {
		why = x.in.Verdict(x.awaitRequestSent())
	}
	c := x.slot.Resource
	c.requests++
	switch {
	case why != "":
		return pool.Reason(why)
	case x.lastUse:
		return pool.Reason(h1.ResponseClose)
	case c.requests == x.t.cfg.MaxRequestsPerConn:
		return reasonMaxRequests
	case c.lifeLeft() <= 0:
		return reasonMaxLifetime
	}
	return ""
}

// abort ends the exchange from any goroutine. Blocked calls then fail with cause.
func (x *exchange) abort(why pool.Reason, cause error) { x.finish(why, cause) }

// giveUp ends the exchange of a RoundTrip that returns no response.
func (x *exchange) giveUp() {
	x.abort(reasonError, errGaveUp)
	x.in.Release()
	x.releaseEncoded()
	switch {
	case x.upload != nil:
		x.upload.awaitBodyClosed()
	case x.prepared:
		x.out.CloseBody()
	case x.req.Body != nil:
		x.req.Body.Close()
	}
}

var errGaveUp = errors.New("silkpool: RoundTrip has failed")

// finish is the end of every exchange. Only its first call acts, and no call
// returns before the slot is free. With no reason against it, the connection is
// offered to the pool, which may refuse it.
func (x *exchange) finish(why pool.Reason, cause error) (offered bool, refusal pool.Reason) {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.finishLocked(why, cause)
}

func (x *exchange) finishLocked(why pool.Reason, cause error) (offered bool, refusal pool.Reason) {
	if x.ended {
		return false, ""
	}
	x.ended, x.cause = true, cause
	if canceled := x.stopWatching(); canceled && (why == "" || why == reasonError) {
		why = reasonFor(x.ctx.Err())
	}
	x.upload.cut()
	c := x.slot.Resource
	if c == nil {
		return false, ""
	}
	c.user.Store(nil)
	if !x.leasedAt.IsZero() {
		for _, o := range x.t.observers.list() {
			o.Returned(c.origin, time.Since(x.leasedAt))
		}
	}
	switch why {
	case "":
		refusal = x.t.putIdle(&x.slot)
		return true, refusal
	case pool.Reason(h1.Upgraded):
		x.t.noteGone(c, why)
		x.slot.Detach(why)
	default:
		defer x.slot.Discard(why)
		if cause != nil || x.upload.running() {
			c.Abort() // no goodbye: a write may be stuck
		}
	}
	return false, ""
}

func (x *exchange) abortCause() error {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.cause
}

func (x *exchange) releaseEncoded() {
	if x.buf != nil {
		scratch.Put(x.buf)
	}
	x.buf, x.encoded = nil, nil
}

func (x *exchange) describeConn() observe.Conn {
	used := x.used
	if used.Acquired {
		used.Peer = x.slot.Resource.Peer()
	}
	return used
}
