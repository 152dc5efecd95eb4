// Package call is the lifetime of one request: its state, its alarms, and ending
// it once, with a cause, from any goroutine.
package call

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/http/httptrace"
	"sync"
	"sync/atomic"
	"time"

	"github.com/silkpool/silkpool/internal/httperr"
	"github.com/silkpool/silkpool/internal/task"
)

type state uint8

const (
	preparing state = iota // no connection yet
	holding                // one that has not been written to
	sent                   // writing has begun
	headed                 // the response's head has arrived
	ended
)

// Reason says why a call's connection is not to be reused.
type Reason string

// The reasons that any part of the Transport may give.
const (
	Canceled Reason = "canceled"
	Timeout  Reason = "timeout"
	Failed   Reason = "error" // of the network, the framing or the request body
	Leaked   Reason = "leaked"
)

// Ending is how a call ends.
type Ending struct {
	Why       Reason        // "" if the protocol allows reuse
	Cause     error         // what blocked and later operations fail with; nil after a whole response
	KeepAlive time.Duration // the server's hint, if it gave one
	// Abrupt is set by the call if a write may be stuck, so that the connection
	// must be closed without a goodbye.
	Abrupt bool
}

// Holder is what a call has to give back: a slot and its connection.
type Holder interface {
	// Release closes the connection or keeps it, and frees the slot.
	Release(Ending) (kept bool)
	// Report tells hooks and observers. It comes once nobody waits for the slot.
	Report()
	// ReportLeak follows the end of a call whose body was dropped unclosed.
	// counted tells whether Release has heard of that.
	ReportLeak(counted bool)
}

// Call is one request, from RoundTrip until its slot is free.
//
// It must never lead to its Response or body. Contexts and timers hold the Call,
// and a dropped body is reclaimed only if they do not keep it alive.
type Call struct {
	Context context.Context
	Trace   *httptrace.ClientTrace
	// Unread is set while a response holds the slot and no Read is in progress.
	Unread atomic.Bool

	cancel   <-chan struct{} // Request.Cancel
	watchers watchers

	// mu guards all below. Nothing is closed and no hook runs under it.
	mu          sync.Mutex
	state       state
	holder      Holder
	cause       error
	stopOpening context.CancelCauseFunc
	stopContext func() bool
	alarms      [alarmKinds]*time.Timer
	released    signal // the end has run, and the slot is free
	interrupted signal
	request     requestBody
	left        bool // RoundTrip has returned
	shared      bool // another goroutine may reach the Call, so it cannot be reused
}

// Begin starts a zero Call, or one that Reset has cleared. It must be followed by Leave.
func (c *Call) Begin(req *http.Request) {
	c.Context, c.request.closer = req.Context(), req.Body
	c.Trace = httptrace.ContextClientTrace(c.Context)
	//lint:ignore SA1019 http.Client itself sets it, for Client.Timeout
	c.cancel = req.Cancel
	if c.watchers.context == nil {
		c.watchers = watchers{c.contextEnded, c.awaitCancel}
	}
}

// Reset clears a Call that Leave has found to be private.
func (c *Call) Reset() { *c = Call{watchers: c.watchers} }

// Share notes that another goroutine will keep the Call.
func (c *Call) Share() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.shared = true
}

// Opening returns the context for opening a connection, which also ends with the call.
func (c *Call) Opening() (ctx context.Context, done func()) {
	ctx, cancel := context.WithCancelCause(c.Context)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stopOpening = cancel; c.state == ended {
		cancel(c.cause)
	}
	c.watchCancel()
	return ctx, func() { cancel(nil) }
}

// Hold makes h the call's to release. It reports false if the call has ended.
func (c *Call) Hold(h Holder) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.state == ended {
		return false
	}
	c.state, c.holder = holding, h
	c.watchCancel()
	if c.stopContext == nil && c.Context.Done() != nil {
		c.stopContext = context.AfterFunc(c.Context, c.watchers.context)
	}
	return true
}

// Drop releases a connection that nothing was written to, and leaves the call
// ready for another. It reports false if the call has ended.
func (c *Call) Drop(why Reason) bool {
	c.mu.Lock()
	h := c.holder
	if c.state == ended {
		c.mu.Unlock()
		return false
	}
	c.state, c.holder = preparing, nil
	c.disarm(headAlarm)
	c.mu.Unlock()
	h.Release(Ending{Why: why, Abrupt: true})
	return true
}

// Send is the last look before a write. If it returns an error, the request must not go out.
func (c *Call) Send() error {
	if err := c.Check(); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.state == ended {
		return c.cause
	}
	c.state = sent
	return nil
}

// Head notes that the response's final head has arrived.
func (c *Call) Head() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.state = max(c.state, headed)
	c.disarm(headAlarm)
}

// Doom fixes the cause of a call that will end shortly, and silences its timeouts.
func (c *Call) Doom(cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cause = cmp.Or(c.cause, cause)
	c.disarm(headAlarm)
	c.disarm(WriteAlarm)
	c.disarm(StallAlarm)
}

// End ends the call in the course of its own work, and reports whether the
// connection was kept. Of all the ways to end, only the first acts, and none
// returns before the slot is free.
func (c *Call) End(e Ending) (kept bool) {
	if e.Why == "" || e.Why == Failed {
		if err := c.Context.Err(); err != nil {
			e.Why = ReasonFor(err)
		}
	}
	c.mu.Lock()
	return c.endAndUnlock(e)
}

// Abort ends the call from outside its own work, which then fails with cause.
func (c *Call) Abort(why Reason, cause error) { c.abortBefore(ended, why, cause) }

// AbortUnlessHeaded is Abort for a fault that must not spoil a response.
func (c *Call) AbortUnlessHeaded(why Reason, cause error) { c.abortBefore(headed, why, cause) }

func (c *Call) abortBefore(spared state, why Reason, cause error) {
	c.mu.Lock()
	if c.shared = true; c.state >= spared && spared != ended {
		c.mu.Unlock()
		return
	}
	c.interrupted.fire()
	c.endAndUnlock(Ending{Why: why, Cause: cause})
}

// Reclaim ends a call whose response body was collected unclosed.
func (c *Call) Reclaim() {
	c.mu.Lock()
	defer c.holder.ReportLeak(c.state != ended)
	c.interrupted.fire()
	c.endAndUnlock(Ending{Why: Leaked, Cause: httperr.ErrReadOnClosedBody})
}

var errLeft = errors.New("silkpool: RoundTrip has failed")

// Leave is the last act of RoundTrip, even after a panic. Unless a response was
// delivered, it ends the call and closes the request's body. It reports whether
// the Call is private: ended, and out of every other goroutine's reach.
func (c *Call) Leave(delivered bool) (private bool) {
	if !delivered {
		c.abandon()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.left = true; delivered && c.state == ended {
		c.request.cutLater()
	}
	return c.state == ended && !c.shared
}

func (c *Call) abandon() {
	defer func() {
		if !c.request.cut() {
			c.Share()
		}
	}()
	c.End(Ending{Why: Failed, Cause: errLeft})
}

func (c *Call) endAndUnlock(e Ending) (kept bool) {
	if c.state == ended {
		released := c.released.wait()
		c.mu.Unlock()
		<-released
		return false
	}
	c.state, c.cause = ended, cmp.Or(c.cause, e.Cause)
	e.Cause, e.Abrupt = c.cause, c.cause != nil || c.request.upload.Running()
	if c.left {
		c.request.cutLater()
	}
	if c.stopOpening != nil {
		c.stopOpening(c.cause)
	}
	h := c.holder
	c.mu.Unlock()

	if kept = c.release(h, e); h != nil {
		h.Report()
	}
	return kept
}

// release leaves the watchers in place until the slot is free: a connection's
// Close may block, and they are what ends the wait for it.
func (c *Call) release(h Holder, e Ending) (kept bool) {
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.released.fire()
		c.stopWatching()
	}()
	return h != nil && h.Release(e)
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
