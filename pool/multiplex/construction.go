package multiplex

// A Construction is the right to build one resource. It counts against both
// limits of its pool until Commit or Abort ends it, so end it only when the
// attempt has stopped. It is safe for concurrent use.
type Construction[T any] struct {
	pool  *Pool[T]
	ended bool // guarded by pool.mu
}

// Commit hands value to the pool and returns the handle for its driver. See
// [Resource.SetCapacity] and [Resource.SetCredit] for capacity and credit. If
// the pool has closed, value goes straight to cleanup.
//
// Commit panics if the construction has ended, since no room is held for value.
func (c *Construction[T]) Commit(value T, capacity, credit int) *Resource[T] {
	p := c.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if c.ended {
		panic("multiplex: Commit of a construction that has ended")
	}
	c.ended = true
	p.counts.Building--
	p.counts.Live++
	p.lastID++
	r := &Resource[T]{pool: p, id: p.lastID, value: value, capacity: capacity, credit: credit}
	p.inService.add(r)
	if p.counts.Closed {
		r.drain()
	}
	r.update()
	return r
}

// Abort gives up the construction, which passes to the first waiter if there is
// one. It does nothing after Commit or Abort, so it can be deferred.
func (c *Construction[T]) Abort() {
	p := c.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if c.ended {
		return
	}
	c.ended = true
	p.counts.Building--
	p.serveWaiters()
	p.wakeCleanupIfFinished()
}
