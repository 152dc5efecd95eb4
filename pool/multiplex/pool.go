package multiplex

import (
	"container/list"
	"slices"
	"sync"
)

// A Pool shares a bounded number of resources of type T. Create one with [New].
// It is safe for concurrent use.
type Pool[T any] struct {
	config Config

	// mu guards the fields below, and the mutable fields of every handle that
	// the pool has given out. No code of the caller runs under it, not even a Context's.
	mu        sync.Mutex
	counts    Counts
	lastID    uint64
	inService resourceSet[T] // live and not draining
	withRoom  resourceSet[T] // in service and able to take a reservation
	waiters   list.List      // of chan grant[T]; empty whenever a grant is possible
	cleanups  []*Cleanup[T]

	// cleanupEvent is closed to wake NextCleanup, and is nil unless a call may be
	// waiting on it. Reserve waits on other channels, so ordinary use wakes no cleanup loop.
	cleanupEvent chan struct{}
}

// Counts is one consistent snapshot of a [Pool].
type Counts struct {
	Building int // constructions neither committed nor aborted
	Live     int // resources in service or draining
	Retiring int // resources whose cleanup is not yet acknowledged

	Reserved  int // uses not yet activated
	Active    int // uses activated and not yet ended
	Abandoned int // uses whose cleanup is not yet acknowledged

	Waiting int  // callers queued in Reserve
	Closed  bool // whether Close has been called
}

func (c Counts) resources() int { return c.Building + c.Live + c.Retiring }

// New returns an empty pool, or an error that names the invalid field of config.
func New[T any](config Config) (*Pool[T], error) {
	if err := config.validate(); err != nil {
		return nil, err
	}
	config.MaxBuilding = max(config.MaxBuilding, 1)
	return &Pool[T]{config: config}, nil
}

// Counts reports what the pool holds now.
func (p *Pool[T]) Counts() Counts {
	p.mu.Lock()
	defer p.mu.Unlock()
	counts := p.counts
	counts.Waiting = p.waiters.Len()
	return counts
}

// Prune retires unused resources, newest first, until no more than keep are in
// service or none of them is unused. It returns how many it retired. A resource
// that is already draining does not count towards keep.
func (p *Pool[T]) Prune(keep int) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	before := len(p.inService)
	for _, r := range slices.Backward(slices.Clone(p.inService)) {
		if len(p.inService) > keep && r.unused() {
			r.drain()
		}
	}
	return before - len(p.inService)
}

// Close fails every waiter with [ErrClosed] and drains every resource. Active
// uses carry on. Close is idempotent and does not wait: shutdown is complete
// when [Pool.NextCleanup] returns ErrClosed.
func (p *Pool[T]) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.counts.Closed = true
	for _, r := range slices.Backward(slices.Clone(p.inService)) {
		r.drain()
	}
	p.serveWaiters()
	p.wakeCleanupIfFinished()
}
