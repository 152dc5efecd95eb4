package multiplex

import "context"

// A Cleanup tells its receiver to close a retired resource, or to undo one abandoned
// use of a resource that stays open. The first Done or Requeue takes effect and later
// ones do nothing, so Requeue can be deferred. It is safe for concurrent use.
type Cleanup[T any] struct {
	resource  *Resource[T]
	abandoned *Use[T]
	ended     bool // guarded by resource.pool.mu
}

// NextCleanup waits for the oldest queued cleanup. Several goroutines may call
// it; each cleanup goes to one of them.
//
// It fails with the cause of ctx, or with [ErrClosed] once the pool is closed,
// every construction has ended and every resource's cleanup is acknowledged.
func (p *Pool[T]) NextCleanup(ctx context.Context) (*Cleanup[T], error) {
	for ctx.Err() == nil {
		c, event, err := p.takeCleanup()
		if event == nil {
			return c, err
		}
		select {
		case <-event:
		case <-ctx.Done():
		}
	}
	return nil, context.Cause(ctx)
}

// Resource returns the resource concerned.
func (c *Cleanup[T]) Resource() *Resource[T] { return c.resource }

// Abandoned returns the use to undo, or nil if the resource itself is to be closed.
func (c *Cleanup[T]) Abandoned() *Use[T] { return c.abandoned }

// Done acknowledges the cleanup, and frees the room that the resource or use held.
func (c *Cleanup[T]) Done() {
	p := c.resource.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if c.ended {
		return
	}
	c.ended = true
	if c.abandoned != nil {
		c.abandoned.end()
		return
	}
	p.counts.Retiring--
	p.serveWaiters()
	p.wakeCleanupIfFinished()
}

// Requeue puts the cleanup at the back of the queue, and does not free its room.
// It is available again at once, so the caller must make any pause before a retry.
func (c *Cleanup[T]) Requeue() {
	p := c.resource.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if !c.ended {
		c.ended = true
		p.queueCleanup(c.resource, c.abandoned)
	}
}

// takeCleanup returns exactly one of a cleanup, an event to wait for and an error.
func (p *Pool[T]) takeCleanup() (*Cleanup[T], <-chan struct{}, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.cleanups) > 0 {
		c := p.cleanups[0]
		p.cleanups[0] = nil
		p.cleanups = p.cleanups[1:]
		return c, nil, nil
	}
	if p.finished() {
		return nil, nil, ErrClosed
	}
	if p.cleanupEvent == nil {
		p.cleanupEvent = make(chan struct{})
	}
	return nil, p.cleanupEvent, nil
}

// The methods below need p.mu held.

func (p *Pool[T]) queueCleanup(r *Resource[T], abandoned *Use[T]) {
	p.cleanups = append(p.cleanups, &Cleanup[T]{resource: r, abandoned: abandoned})
	p.wakeCleanup()
}

func (p *Pool[T]) finished() bool { return p.counts.Closed && p.counts.resources() == 0 }

func (p *Pool[T]) wakeCleanupIfFinished() {
	if p.finished() {
		p.wakeCleanup()
	}
}

func (p *Pool[T]) wakeCleanup() {
	if p.cleanupEvent != nil {
		close(p.cleanupEvent)
		p.cleanupEvent = nil
	}
}
