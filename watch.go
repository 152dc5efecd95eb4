package silkpool

import (
	"cmp"
	"context"
	"io"
	"time"

	"github.com/silkpool/silkpool/internal/httperr"
	"github.com/silkpool/silkpool/pool"
)

const (
	// cancelLag is how long an exchange runs before Request.Cancel is watched.
	// That takes a goroutine, and Client.Timeout sets it on every request.
	cancelLag = 5 * time.Millisecond
	// clientTimeoutLag bounds the wait for Client.Timeout's own timer.
	clientTimeoutLag = 10 * time.Millisecond
)

// watchers are what can end an exchange from outside. They close the connection
// and set no deadline on it: a wrapper may ignore or renew one, and the dialer's
// own must survive.
type watchers struct {
	stopContext func() bool
	cancelTimer *time.Timer
	cancelDone  chan struct{} // ends the goroutine that watches Request.Cancel
	headTimer   *time.Timer
}

// watchCancel is called under x.mu.
func (x *exchange) watchCancel() {
	w := &x.watch
	if w.stopContext == nil && x.ctx.Done() != nil {
		w.stopContext = context.AfterFunc(x.ctx, func() { x.abort(reasonFor(x.ctx.Err()), context.Cause(x.ctx)) })
	}
	if w.cancelTimer == nil && x.cancel != nil {
		w.cancelTimer = time.AfterFunc(cancelLag, x.awaitCancel)
	}
}

func (x *exchange) awaitCancel() {
	done := make(chan struct{})
	x.mu.Lock()
	ended := x.ended
	x.watch.cancelDone = done
	x.mu.Unlock()
	if ended {
		return
	}
	select {
	case <-x.cancel:
		cause := x.canceled(httperr.ErrCanceled)
		x.abort(reasonFor(cause), cause)
	case <-done:
	}
}

// stopWatching is called under x.mu, and reports whether the context had ended.
func (x *exchange) stopWatching() (canceled bool) {
	w := &x.watch
	x.stopHeadTimer()
	if w.cancelTimer != nil && !w.cancelTimer.Stop() {
		x.shared = true
	}
	if w.cancelDone != nil {
		close(w.cancelDone)
	}
	if w.stopContext != nil && (!w.stopContext() || x.ctx.Err() != nil) {
		x.shared, canceled = true, true
	}
	return canceled
}

// interruption returns why the request must not go out. It asks the sources
// themselves, as their watchers may not have run yet.
func (x *exchange) interruption() error {
	if isClosed(x.cancel) {
		x.abort(reasonCanceled, x.canceled(httperr.ErrCanceled))
	}
	return cmp.Or(x.ctx.Err(), x.abortCause())
}

// openingContext returns the request's context, ended also by Request.Cancel.
func (x *exchange) openingContext() (context.Context, func()) {
	if x.cancel == nil {
		return x.ctx, func() {}
	}
	ctx, cancel := context.WithCancelCause(x.ctx)
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		select {
		case <-x.cancel:
			cancel(x.canceled(httperr.ErrCanceledConnecting))
		case <-ctx.Done():
		}
	}()
	return ctx, func() { cancel(nil); <-exited }
}

// canceled returns the error for a closed Request.Cancel. Client.Timeout closes
// it at the context's deadline, and then the deadline is the better answer.
func (x *exchange) canceled(otherwise error) error {
	if deadline, ok := x.ctx.Deadline(); ok && !time.Now().Before(deadline) && closesWithin(x.ctx.Done(), clientTimeoutLag) {
		return context.Cause(x.ctx)
	}
	return otherwise
}

// letClientTimeoutFire covers the other order. http.Client reports its Timeout
// as such only if its timer has run by the time that the error reaches it.
func (x *exchange) letClientTimeoutFire() {
	if x.cancel != nil && x.ctx.Err() == context.DeadlineExceeded {
		closesWithin(x.cancel, clientTimeoutLag)
	}
}

// awaitHead aborts the exchange with cause unless the head arrives within limit,
// if that is set.
func (x *exchange) awaitHead(limit time.Duration, cause error) {
	if limit == 0 {
		return
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.stopHeadTimer(); x.gotHead || x.ended {
		return
	}
	var timer *time.Timer
	timer = time.AfterFunc(limit, func() {
		x.mu.Lock()
		defer x.mu.Unlock()
		if x.watch.headTimer == timer {
			x.finishLocked(reasonFor(cause), cause)
		}
	})
	x.watch.headTimer = timer
}

func (x *exchange) noteHead() {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.gotHead = true
	x.stopHeadTimer()
}

// stopHeadTimer is called under x.mu.
func (x *exchange) stopHeadTimer() {
	if timer := x.watch.headTimer; timer != nil && !timer.Stop() {
		x.shared = true
	}
	x.watch.headTimer = nil
}

// Read is the source of x.in: the connection, under Config.StallTimeout once
// the head has passed.
func (x *exchange) Read(p []byte) (int, error) {
	if x.t.cfg.StallTimeout > 0 && x.gotHead {
		defer x.armStall(&x.stall, errReadStalled).Stop()
	}
	n, err := x.slot.Resource.Read(p)
	if err == io.EOF {
		// Some connections answer our own Close with EOF, which would pass for the end of a body.
		err = cmp.Or(x.abortCause(), err)
	}
	return n, err
}

// armStall starts the timer for one read or write, making it on first use.
func (x *exchange) armStall(timer **time.Timer, cause error) *time.Timer {
	if *timer != nil {
		(*timer).Reset(x.t.cfg.StallTimeout)
		return *timer
	}
	x.share()
	*timer = time.AfterFunc(x.t.cfg.StallTimeout, func() { x.abort(reasonTimeout, cause) })
	return *timer
}

func (x *exchange) share() {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.shared = true
}

func reasonFor(err error) pool.Reason {
	if timeout, ok := err.(interface{ Timeout() bool }); ok && timeout.Timeout() {
		return reasonTimeout
	}
	if err == context.Canceled || err == httperr.ErrCanceled {
		return reasonCanceled
	}
	return reasonError
}

func isClosed(ch <-chan struct{}) bool {
	select {
	case <-ch:
		return true
	default:
		return false
	}
}

func closesWithin(ch <-chan struct{}, limit time.Duration) bool {
	if isClosed(ch) {
		return true
	}
	timer := time.NewTimer(limit)
	defer timer.Stop()
	select {
	case <-ch:
		return true
	case <-timer.C:
		return isClosed(ch)
	}
}
