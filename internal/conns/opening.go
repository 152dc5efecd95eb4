package conns

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/silkpool/silkpool/internal/dial"
	"github.com/silkpool/silkpool/internal/httperr"
	"github.com/silkpool/silkpool/internal/observe"
	"github.com/silkpool/silkpool/internal/task"
	"github.com/silkpool/silkpool/pool"
)

// opening is one attempt to open a connection, as a poolctx.Opening. Under
// FinishOpenings it outlives its request, so it must not point to a Lease or a Call.
type opening struct {
	context.Context
	set      *Set
	opts     *Options
	origin   dial.Origin
	attempt  dial.Attempt
	began    time.Time
	reported atomic.Bool
}

// open fills the reserved slot. If it fails, the slot is free.
func (l *Lease) open() error {
	ctx := l.call.BeginOpen()
	defer l.call.EndOpen()
	l.set.trackOpening(l.call)
	defer l.set.untrackOpening(l.call)
	l.obeyShutdown()

	o := &opening{
		Context: ctx, set: l.set, opts: l.Options, origin: l.To.Key.Origin,
		attempt: l.Options.Router.NewAttempt(l.To), began: time.Now(),
	}
	err := l.pooled.Open(o, o.connect)
	if err != nil && ctx.Err() != nil {
		o.attempt.GiveUp(ctx.Err() == context.DeadlineExceeded || err == context.DeadlineExceeded)
	}
	return fromPool(err)
}

// connect returns a panic as an error. The pool would resume it even with the
// request gone, which would end the process.
func (o *opening) connect(ctx context.Context) (c *conn, err error) {
	var link dial.Link
	task.Try(func() (err error) {
		link, err = o.attempt.Connect(ctx)
		return err
	}, func(result error) { err = result })
	if err != nil {
		return nil, err
	}
	return newConn(link, o.opts, o.origin), nil
}

// Ended gives the observers the outcome that Stats counts.
func (o *opening) Ended(err error) {
	if o.reported.Swap(true) {
		return
	}
	if err == pool.ErrOpeningExpired {
		o.attempt.GiveUp(true)
	}
	if o.set.events.wanted() {
		origin, took := o.origin, time.Since(o.began)
		o.set.events.add(func(observer observe.Observer) { observer.Opened(origin, took, fromPool(err)) })
	}
}

// AwaitClose keeps a cancelled handshake within the limits: once Connect has a socket,
// it returns as soon as that is closed. A dial that does not return is taken to be
// stuck, with no socket connected.
func (o *opening) AwaitClose(returned <-chan struct{}) {
	if !task.Await(returned, nil, task.ShortWait) && o.attempt.Connected() {
		task.Await(returned, nil, o.set.closeTimeLeft())
	}
}

func fromPool(err error) error {
	switch err {
	case pool.ErrClosed:
		return httperr.ErrPoolClosed
	case pool.ErrOpeningExpired:
		return httperr.ErrOpeningExpired
	}
	return err
}
