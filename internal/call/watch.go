package call

import (
	"cmp"
	"context"
	"time"

	"github.com/silkpool/silkpool/internal/httperr"
	"github.com/silkpool/silkpool/internal/task"
)

const (
	// cancelLag is how long a call runs before Request.Cancel is watched. That
	// takes a goroutine, and Client.Timeout sets the field on every request.
	cancelLag = 5 * time.Millisecond
	// clientTimeoutLag bounds the wait for Client.Timeout's own timer.
	clientTimeoutLag = 2 * time.Millisecond
)

// Alarm names one of a call's timers. They act by ending the call, which closes
// the connection. A deadline on it would not do: a wrapper may ignore or renew
// one, and the dialer's own must survive.
type Alarm uint8

// The alarms, of which each can be set once at a time.
const (
	WriteAlarm Alarm = iota // a write has failed, and no response has ended the call
	StallAlarm
	DrainAlarm
	headAlarm
	cancelAlarm
	alarmKinds
)

// Arm calls ring after d, on a goroutine of its own, unless the call ends first.
func (c *Call) Arm(a Alarm, d time.Duration, ring func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.state != ended {
		c.arm(a, d, func() {
			defer task.Contain()
			ring()
		})
	}
}

// AwaitHead aborts the call with cause unless the head arrives within limit. A
// limit of zero lifts the bound.
func (c *Call) AwaitHead(limit time.Duration, cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.disarm(headAlarm); limit > 0 && c.state == sent && c.cause == nil {
		c.arm(headAlarm, limit, func() {
			defer task.Contain()
			c.AbortUnlessHeaded(ReasonFor(cause), cause)
		})
	}
}

func (c *Call) arm(a Alarm, d time.Duration, ring func()) {
	c.disarm(a)
	c.alarms[a] = time.AfterFunc(d, ring)
}

func (c *Call) disarm(a Alarm) {
	if timer := c.alarms[a]; timer != nil {
		c.alarms[a], c.shared = nil, !timer.Stop() || c.shared
	}
}

func (c *Call) stopWatching() {
	if c.alarms != [alarmKinds]*time.Timer{} {
		for a := range alarmKinds {
			c.disarm(a)
		}
	}
	if c.stopContext != nil && !c.stopContext() {
		c.shared = true
	}
}

// watchers are method values, which would otherwise be allocated for each request.
type watchers struct{ context, cancel func() }

func (c *Call) contextEnded() {
	defer task.Contain()
	c.Abort(ReasonFor(c.Context.Err()), context.Cause(c.Context))
}

func (c *Call) watchCancel() {
	if c.cancel != nil && c.alarms[cancelAlarm] == nil && c.state != ended {
		c.arm(cancelAlarm, cancelLag, c.watchers.cancel)
	}
}

func (c *Call) awaitCancel() {
	defer task.Contain()
	c.mu.Lock()
	released := c.released.wait()
	c.mu.Unlock()
	select {
	case <-c.cancel:
		c.canceled()
	case <-released:
	}
}

// canceled aborts a call whose Request.Cancel is closed.
func (c *Call) canceled() {
	c.mu.Lock()
	cause := httperr.ErrCanceled
	if c.state == preparing {
		cause = httperr.ErrCanceledConnecting
	}
	c.mu.Unlock()
	// Client.Timeout closes the channel at the context's deadline, and may do so
	// just before the context ends.
	if deadline, ok := c.Context.Deadline(); ok && !time.Now().Before(deadline) {
		cause = context.DeadlineExceeded
	}
	c.Abort(ReasonFor(cause), cause)
}

// Check returns an error if the caller has given up. It asks the context and
// Request.Cancel themselves, since their watchers may not have run yet.
func (c *Call) Check() error {
	if c.cancel != nil && task.IsClosed(c.cancel) {
		c.canceled()
		return c.Cause()
	}
	return c.Context.Err()
}

// Explain returns what really ended the call. An I/O error is often only the
// effect of a cancel or a timeout that closed the connection.
func (c *Call) Explain(err error) error {
	ended := c.Context.Err()
	if ended == nil {
		return cmp.Or(c.Cause(), err)
	}
	// The context may expire just before Client.Timeout's own timer fires, and
	// http.Client names its Timeout in the error only if that has.
	if ended == context.DeadlineExceeded && c.cancel != nil {
		task.Await(c.cancel, nil, clientTimeoutLag)
	}
	return context.Cause(c.Context)
}

// ReasonFor returns the reason to count a connection under if err closes it.
func ReasonFor(err error) Reason {
	if timeout, ok := err.(interface{ Timeout() bool }); ok && timeout.Timeout() {
		return Timeout
	}
	if err == context.Canceled || err == httperr.ErrCanceled || err == httperr.ErrCanceledConnecting {
		return Canceled
	}
	return Failed
}
