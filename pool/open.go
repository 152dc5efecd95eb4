package pool

import (
	"context"
	"time"
)

// Open fills the empty slot of a lease that was not reused. If it fails, the
// lease has ended.
//
// It runs open on a goroutine of its own, so that the end of ctx or of
// OpenTimeout frees the slot at once even if open ignores its context. A
// resource that arrives after that, or after Pool.Close, is closed unused. A
// panic in open is raised again in the caller or, if that has left, on the
// goroutine.
//
// The context given to open has the values of ctx. It is cancelled only if the
// opening fails, so a resource may tie its life to it.
func (l *Lease[K, R]) Open(ctx context.Context, open func(context.Context) (R, error)) (err error) {
	if !l.lockOpening() {
		return errNotReserved
	}
	l.pool.mu.Unlock()
	p, began := l.pool, l.pool.now()
	openCtx, abandon := context.WithCancelCause(context.WithoutCancel(ctx))
	filled := false
	defer func() {
		if !filled {
			abandon(err)
			l.failOpening()
		}
	}()

	results := make(chan opened[R])
	go p.runOpen(openCtx, open, results)
	var expired <-chan time.Time
	if p.cfg.OpenTimeout > 0 {
		timer := time.NewTimer(p.cfg.OpenTimeout)
		defer timer.Stop()
		expired = timer.C
	}
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-expired:
		return ErrOpeningExpired
	case result := <-results:
		result.repanic()
		if result.err != nil {
			return result.err
		}
		if err := l.accept(ctx, result.resource, began); err != nil {
			p.closeUnused(result.resource)
			return err
		}
		filled = true
		return nil
	}
}

type opened[R any] struct {
	resource R
	err      error
	panicked any
}

func (o *opened[R]) repanic() {
	if o.panicked != nil {
		panic(o.panicked)
	}
}

func (p *Pool[K, R]) runOpen(ctx context.Context, open func(context.Context) (R, error), results chan<- opened[R]) {
	result := opened[R]{err: errOpenExited}
	defer func() {
		result.panicked = recover()
		select {
		case results <- result:
		case <-ctx.Done():
			result.repanic()
			if result.err == nil {
				p.closeUnused(result.resource)
			}
		}
	}()
	result.resource, result.err = open(ctx)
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
func (l *Lease[K, R]) accept(ctx context.Context, resource R, began instant) error {
	p := l.pool
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if p.cfg.OpenTimeout > 0 && p.now().mono-began.mono >= p.cfg.OpenTimeout {
		return ErrOpeningExpired
	}
	if !l.lockOpening() {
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

func (l *Lease[K, R]) failOpening() {
	if l.lockOpening() {
		l.pool.totals.OpenFailed++
		l.pool.remove(l.slot, Failed)
		l.pool.mu.Unlock()
	}
}

func (p *Pool[K, R]) closeUnused(resource R) {
	p.mu.Lock()
	p.totals.Opened++
	p.totals.Closed[OpenedLate]++
	p.mu.Unlock()
	p.cfg.Close(resource, OpenedLate)
}
