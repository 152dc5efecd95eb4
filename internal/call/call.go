// Package call is the lifetime of one request: its state, its timers, and ending
// it once, with a cause, from any goroutine.
package call

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptrace"
	"sync"
	"sync/atomic"
	"time"

	"github.com/silkpool/silkpool/h1"
	"github.com/silkpool/silkpool/internal/task"
)

type state uint8

const (
	preparing state = iota // it has no connection yet
	leased                 // it has one, and has not written to it
	writing                // writing has begun
	answered               // the response headers have arrived
	ended
)

// The reasons against reuse that any part of the Transport may give.
const (
	Canceled h1.Reason = "canceled"
	Timeout  h1.Reason = "timeout"
	Failed   h1.Reason = "error" // of the network, the framing or the request body
	Leaked   h1.Reason = "leaked"
)

// Ending is how a call ends.
type Ending struct {
	Reason    h1.Reason     // "" if the protocol allows reuse
	Cause     error         // what blocked and later operations fail with; nil after a whole response
	KeepAlive time.Duration // the server's hint, if it gave one
	WantProof bool          // a Receipt asks whether the server can have processed the request

	// The call itself sets these.
	Abrupt     bool // a write may be stuck, so a TLS close_notify could block
	Unanswered bool // writing had begun, and no response headers had arrived
}

// Lease is what a call has to give back: a slot and its connection.
type Lease interface {
	// Release closes the connection or keeps it, and frees the slot.
	Release(Ending) (kept bool)
	// RunHooks calls the caller's hooks and telemetry, after the slot is free.
	RunHooks()
}

// Call is one request, from RoundTrip until its slot is free.
//
// It must never point to its Response or body. Contexts and timers hold the Call,
// and a dropped body is reclaimed only if they do not keep it alive.
type Call struct {
	Context context.Context
	Trace   *httptrace.ClientTrace
	// Unread is set while a response holds the slot and no Read is in progress.
	Unread atomic.Bool

	requestCancel <-chan struct{} // the deprecated Request.Cancel
	watchers      watchers

	// mu guards all below. Nothing is closed and no hook runs under it.
	mu            sync.Mutex
	state         state
	lease         Lease
	cause         error
	stopOpening   context.CancelCauseFunc
	stopContext   func() bool
	timers        [timerKinds]*time.Timer
	released      signal // the call has ended, and its slot is free
	interrupted   signal
	request       requestBody
	roundTripDone bool
	sharers       int // see share
}

// Begin starts a zero or recycled Call. RoundTripDone must follow.
func (c *Call) Begin(req *http.Request) {
	c.Context, c.request.body = req.Context(), req.Body
	c.Trace = httptrace.ContextClientTrace(c.Context)
	//lint:ignore SA1019 http.Client itself sets it, for Client.Timeout
	c.requestCancel = req.Cancel
	if c.watchers.context == nil {
		c.watchers = watchers{c.contextEnded, c.awaitRequestCancel}
	}
}

// BeginOpen returns the context for opening a connection. That context ends with
// the call, or at EndOpen.
func (c *Call) BeginOpen() context.Context {
	ctx, cancel := context.WithCancelCause(c.Context)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stopOpening = cancel
	if c.state == ended {
		cancel(c.cause)
	}
	c.watchRequestCancel()
	return ctx
}

// EndOpen must follow each BeginOpen.
func (c *Call) EndOpen() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stopOpening(nil)
	c.stopOpening = nil // a long stream need not keep it
}

// SetLease makes the end of the call release l. From now on, the end of the context
// aborts the call. SetLease reports false if the call has ended.
func (c *Call) SetLease(l Lease) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.state == ended {
		return false
	}
	c.state, c.lease = leased, l
	c.watchRequestCancel()
	c.watchContext()
	return true
}

// ClearLease undoes SetLease for a connection that nothing was written to, and
// leaves the release to its caller. It reports false if the call has ended.
func (c *Call) ClearLease() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.state == ended {
		return false
	}
	c.state, c.lease = preparing, nil
	c.stopTimer(HeaderTimer)
	return true
}

// BeginWrite comes just before the first write. If it returns an error, the request must not go out.
func (c *Call) BeginWrite() error {
	if err := c.Check(); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.state == ended {
		return c.cause
	}
	c.state = writing
	return nil
}

// GotHeaders notes that the final response headers have arrived.
func (c *Call) GotHeaders() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.state = max(c.state, answered)
	c.stopTimer(HeaderTimer)
}

// End ends the call from the goroutine that is doing its work, and reports whether
// the connection was kept. Of End and Abort, only the first call acts, and none
// returns before the slot is free.
func (c *Call) End(e Ending) (kept bool) {
	if e.Reason == "" || e.Reason == Failed {
		if err := c.Context.Err(); err != nil {
			e.Reason = ReasonFor(err)
		}
	}
	c.mu.Lock()
	released := c.markEnded(&e)
	c.mu.Unlock()
	if released != nil {
		<-released
		return false
	}
	kept = c.release(e)
	if c.lease != nil {
		c.lease.RunHooks()
	}
	return kept
}

// Abort ends the call from any other goroutine. The call's work then fails with cause.
func (c *Call) Abort(reason h1.Reason, cause error) { c.abort(reason, cause, false) }

// AbortUnlessAnswered is Abort for a fault that must not spoil a response.
func (c *Call) AbortUnlessAnswered(cause error) { c.abort(ReasonFor(cause), cause, true) }

func (c *Call) abort(reason h1.Reason, cause error, unlessAnswered bool) {
	c.mu.Lock()
	if unlessAnswered && c.state >= answered {
		c.mu.Unlock()
		return
	}
	c.interrupted.fire()
	e := Ending{Reason: reason, Cause: cause}
	released := c.markEnded(&e)
	c.mu.Unlock()
	if released != nil {
		<-released
		return
	}
	c.release(e)
	if c.lease != nil {
		task.IgnorePanic(c.lease.RunHooks) // this may be a timer's goroutine
	}
}

// markEnded completes e, and returns nil: its caller must then call release. If the
// call has ended already, it returns a channel that is closed once the slot is free.
func (c *Call) markEnded(e *Ending) (released <-chan struct{}) {
	if c.state == ended {
		return c.released.wait()
	}
	e.Unanswered = c.state == writing
	e.Abrupt = e.Cause != nil || c.request.upload.Running()
	c.state, c.cause = ended, e.Cause
	if c.roundTripDone {
		c.goCloseRequestBody()
	}
	if c.stopOpening != nil {
		c.stopOpening(c.cause)
	}
	return nil
}

// release stops the watchers last. The lease may wait for a proof, and they end that wait.
func (c *Call) release(e Ending) (kept bool) {
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.released.fire()
		c.stopWatching()
	}()
	return c.lease != nil && c.lease.Release(e)
}

var errRoundTripFailed = errors.New("silkpool: RoundTrip has failed")

// RoundTripDone is the last act of RoundTrip, even after a panic. Unless a response
// was delivered, it ends the call and closes the request's body.
//
// If the call has ended and no other goroutine can reach it, RoundTripDone clears
// it and reports that it may be recycled.
func (c *Call) RoundTripDone(delivered bool) (recyclable bool) {
	if !delivered {
		c.fail()
	}
	c.mu.Lock()
	c.roundTripDone = true
	if delivered && c.state == ended {
		c.goCloseRequestBody()
	}
	if c.request.upload != nil && !c.request.upload.Running() {
		c.unshare()
	}
	recyclable = c.state == ended && c.sharers == 0
	c.mu.Unlock()
	if recyclable {
		*c = Call{watchers: c.watchers}
	}
	return recyclable
}

func (c *Call) fail() {
	defer func() { task.Repanic(c.closeRequestBody()) }() // even if a hook panics in End
	c.End(Ending{Reason: Failed, Cause: errRoundTripFailed})
}

// Cause returns the error that ended the call, or nil.
func (c *Call) Cause() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.cause
}

// Interrupted is closed by any Abort, even one that comes after the end. Whoever
// waits on the call's behalf, for the peer or the caller's code, gives up then.
func (c *Call) Interrupted() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.interrupted.wait()
}

// signal is a channel that is made only if somebody waits. Its owner's lock guards it.
type signal struct {
	ch    chan struct{}
	fired bool
}

func (s *signal) wait() <-chan struct{} {
	if s.fired {
		return task.ClosedChan
	}
	if s.ch == nil {
		s.ch = make(chan struct{})
	}
	return s.ch
}

func (s *signal) fire() {
	if !s.fired && s.ch != nil {
		close(s.ch)
	}
	s.fired = true
}
