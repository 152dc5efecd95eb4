package multiplex

import (
	"container/list"
	"context"
)

// A grant is the answer to one call of Reserve. Exactly one field is set.
type grant[T any] struct {
	use          *Use[T]
	construction *Construction[T]
	err          error
}

// Reserve returns exactly one of a use, a construction and an error.
//
// The use is on the oldest resource that has room. Only when none has does
// Reserve return a construction; the caller then builds a resource, commits it,
// and calls Reserve again, behind any callers that are waiting.
//
// When neither is possible, Reserve waits behind every earlier caller, or fails
// with [ErrFull] if [Config.MaxWaiters] are waiting already. Its other errors
// are [ErrClosed] and the cause of ctx, which has no effect once Reserve returns.
func (p *Pool[T]) Reserve(ctx context.Context) (*Use[T], *Construction[T], error) {
	if ctx.Err() != nil {
		return nil, nil, context.Cause(ctx)
	}
	g, waiter := p.grantOrQueue()
	if waiter != nil {
		g = p.await(ctx, waiter)
	}
	return g.use, g.construction, g.err
}

// grantOrQueue returns a grant, or else the caller's element in the queue. It cannot
// bypass a waiter, because whatever makes room serves the queue before it unlocks.
func (p *Pool[T]) grantOrQueue() (grant[T], *list.Element) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if g, ok := p.nextGrant(); ok {
		return g, nil
	}
	if p.waiters.Len() >= p.config.MaxWaiters {
		return grant[T]{err: ErrFull}, nil
	}
	return grant[T]{}, p.waiters.PushBack(make(chan grant[T], 1))
}

func (p *Pool[T]) await(ctx context.Context, waiter *list.Element) grant[T] {
	answer := waiter.Value.(chan grant[T])
	select {
	case g := <-answer:
		return g
	case <-ctx.Done():
	}
	p.mu.Lock()
	p.waiters.Remove(waiter)
	p.mu.Unlock()
	select {
	case g := <-answer: // it was served before it left the queue
		g.undo()
	default:
	}
	return grant[T]{err: context.Cause(ctx)}
}

func (g grant[T]) undo() {
	switch {
	case g.use != nil:
		g.use.Release()
	case g.construction != nil:
		g.construction.Abort()
	}
}

// nextGrant counts the use or construction that it returns against the limits. p.mu is held.
func (p *Pool[T]) nextGrant() (g grant[T], ok bool) {
	switch {
	case p.counts.Closed:
		g.err = ErrClosed
	case len(p.withRoom) > 0:
		g.use = p.withRoom[0].reserve()
	case p.counts.Building < p.config.MaxBuilding && p.counts.resources() < p.config.MaxResources:
		p.counts.Building++
		g.construction = &Construction[T]{pool: p}
	default:
		return g, false
	}
	return g, true
}

// serveWaiters must follow every change that may make room. p.mu is held.
func (p *Pool[T]) serveWaiters() {
	for p.waiters.Len() > 0 {
		g, ok := p.nextGrant()
		if !ok {
			return
		}
		p.waiters.Remove(p.waiters.Front()).(chan grant[T]) <- g
	}
}
