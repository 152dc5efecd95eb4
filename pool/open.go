package pool

import (
	"cmp"
	"context"
	"time"

	"github.com/silkpool/silkpool/internal/task"
)

// attempt is one run of an open function. It can outlive its caller.
type attempt[R any] struct {
	ctx     context.Context // ends, with the reason, only if the attempt fails
	cancel  context.CancelCauseFunc
	slot    index
	began   instant
	expiry  *time.Timer // nil without an OpenTimeout
	results chan opened[R]
	left    chan struct{} // holds a token once a caller has abandoned it
}

type opened[R any] struct {
	resource R
	err      error
}

// Open fills the empty slot of a lease that was not reused. If it fails, the
// lease has ended.
//
// It runs open on a goroutine of its own, so that the end of ctx or of
// OpenTimeout frees the slot at once even if open ignores its context. A
// resource that arrives after that, or after Pool.Close, is closed unused. A
// panic in open is raised again in the caller or, if that has left, on the
// goroutine. With [Config.Adopt], the end of ctx leaves the opening running, and
// Open may wait for one that was left so in place of calling open.
//
// The context given to open has the values of ctx. It is cancelled only if the
// opening fails, so a resource may tie its life to it.
func (l *Lease[K, R]) Open(ctx context.Context, open func(context.Context) (R, error)) (err error) {
	if !l.lockOpening() {
		return errNotReserved
	}
	p, a := l.pool, l.inherited
	p.mu.Unlock()
	if a == nil {
		a = p.newAttempt(ctx, l.slot)
		if err := l.awaitRoom(ctx, a); err != nil {
			return l.fail(a, err)
		}
		go p.run(a, open)
	}
	select {
	case <-ctx.Done():
		if l.abandon(a) {
			return context.Cause(ctx)
		}
		return l.fail(a, context.Cause(ctx))
	case <-a.ctx.Done():
		return l.fail(a, context.Cause(a.ctx))
	case result := <-a.results:
		if result.err != nil {
			defer raise(result.err)
			return l.fail(a, cmp.Or(context.Cause(a.ctx), result.err))
		}
		if err := l.accept(ctx, a, result.resource); err != nil {
			defer l.fail(a, err)
			p.closeUnused(result.resource)
			return err
		}
		return nil
	}
}

// raise resumes a panic of the open function. One that it returned as an error
// is wrapped, and stays an error.
func raise(err error) {
	if panicked, ok := err.(*task.Panic); ok {
		panic(panicked.Value)
	}
}

func (p *Pool[K, R]) newAttempt(ctx context.Context, i index) *attempt[R] {
	a := &attempt[R]{slot: i, began: p.now(), results: make(chan opened[R]), left: make(chan struct{}, 1)}
	a.ctx, a.cancel = context.WithCancelCause(context.WithoutCancel(ctx))
	if p.cfg.OpenTimeout > 0 {
		a.expiry = time.AfterFunc(p.cfg.OpenTimeout, func() {
			a.cancel(ErrOpeningExpired)
			p.mu.Lock()
			defer p.mu.Unlock()
			if p.table.slots[i].abandoned == a {
				p.cancelAbandoned(i, ErrOpeningExpired)
			}
		})
	}
	return a
}

func (a *attempt[R]) stop(cause error) {
	if a.cancel(cause); a.expiry != nil {
		a.expiry.Stop()
	}
}

// awaitRoom counts the slot as live. That waits only while a victim that left
// room for it is still being closed.
func (l *Lease[K, R]) awaitRoom(ctx context.Context, a *attempt[R]) error {
	for p := l.pool; l.lockOpening(); {
		s := &p.table.slots[l.slot]
		if o := s.bucket.origin; !s.live && int(o.live) < o.limit && int(p.table.live) < p.cfg.MaxTotal {
			s.live = true
			p.table.countLive(o, 1)
		}
		if s.live {
			p.mu.Unlock()
			return nil
		}
		if p.room == nil {
			p.room = make(chan struct{})
		}
		room := p.room
		p.mu.Unlock()
		select {
		case <-room:
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-a.ctx.Done():
			return context.Cause(a.ctx)
		}
	}
	return errNotReserved
}

func (p *Pool[K, R]) run(a *attempt[R], open func(context.Context) (R, error)) {
	var resource R
	task.Try(func() (err error) {
		resource, err = open(a.ctx)
		return err
	}, func(err error) {
		if a.expiry != nil && !a.expiry.Stop() {
			a.cancel(ErrOpeningExpired)
		}
		p.deliver(a, opened[R]{resource, err})
	})
}

// deliver gives result to whoever now owns the attempt: a caller, the pool, or nobody.
func (p *Pool[K, R]) deliver(a *attempt[R], result opened[R]) {
	for {
		select {
		case a.results <- result:
			return
		case <-a.left:
			if p.adopt(a, result) {
				return
			}
		case <-a.ctx.Done():
			if raise(result.err); result.err == nil {
				p.closeUnused(result.resource)
			}
			return
		}
	}
}

// lockOpening reports whether the lease holds an empty slot, and if so leaves
// the pool locked.
func (l *Lease[K, R]) lockOpening() bool {
	s := l.lock()
	if s != nil && s.state != opening {
		l.pool.mu.Unlock()
		return false
	}
	return s != nil
}

// accept puts resource in the slot, unless it has come too late.
func (l *Lease[K, R]) accept(ctx context.Context, a *attempt[R], resource R) error {
	p := l.pool
	switch {
	case ctx.Err() != nil && p.cfg.Adopt == nil:
		return context.Cause(ctx)
	case p.overdue(a, p.now()):
		return ErrOpeningExpired
	case !l.lockOpening():
		return errNotReserved
	}
	defer p.mu.Unlock()
	if p.closed {
		return ErrClosed
	}
	p.table.fill(l.slot, resource)
	p.totals.Opened++
	l.Resource = resource
	return nil
}

func (p *Pool[K, R]) overdue(a *attempt[R], now instant) bool {
	return a.ctx.Err() != nil || p.cfg.OpenTimeout > 0 && now.mono-a.began.mono >= p.cfg.OpenTimeout
}

// fail ends the attempt and the lease, and returns err.
func (l *Lease[K, R]) fail(a *attempt[R], err error) error {
	if a.stop(err); l.lockOpening() {
		l.pool.totals.OpenFailed++
		l.pool.free(l.slot, Failed)
		l.pool.mu.Unlock()
	}
	return err
}
