// Package pool is a bounded pool of resources that serve one user at a time.
//
// It never waits for capacity: a checkout gets an idle resource, or an empty
// slot to open one in, or a refusal. It has no background work, so idle
// resources expire only during a checkout or [Pool.Collect].
package pool

import (
	"cmp"
	"sync"
	"time"
)

// Pool lends resources R by key K. It is safe for concurrent use.
type Pool[K comparable, R any] struct {
	cfg   Config[K, R]
	epoch time.Time
	done  chan struct{}

	// mu guards all below. Under it there is no clock read, close or callback.
	mu      sync.Mutex
	table   table[K, R]
	flushed uint64 // leases with a ticket up to this one may not return
	closed  bool
	emptied bool // Close has closed the idle resources
	totals  Totals
}

// New allocates every slot of a pool, or says which field of cfg is invalid.
func New[K comparable, R any](cfg Config[K, R]) (*Pool[K, R], error) {
	if err := cfg.validate(); err != nil {
		return nil, err
	}
	if cfg.Now == nil {
		cfg.Now = time.Now
	}
	cfg.IdleTimeout = cmp.Or(cfg.IdleTimeout, forever)
	p := &Pool[K, R]{cfg: cfg, epoch: cfg.Now(), done: make(chan struct{})}
	p.table.init(cfg.MaxTotal, cfg.MaxIdle)
	p.totals.Closed = map[Reason]uint64{}
	return p, nil
}

// Collect closes the idle resources that have expired, and returns how many.
func (p *Pool[K, R]) Collect() int {
	now := p.now()
	var victims []R
	p.mu.Lock()
	for i := p.table.nextExpired(now); i != 0; i = p.table.nextExpired(now) {
		victims = append(victims, p.remove(i, Expired))
	}
	p.mu.Unlock()
	p.closeAll(victims, Expired)
	return len(victims)
}

// Prune closes the oldest idle resources until at most keep are left, and
// returns how many it closed.
func (p *Pool[K, R]) Prune(keep int) int {
	p.mu.Lock()
	victims := p.removeIdle(Pruned, max(keep, 0))
	p.mu.Unlock()
	p.closeAll(victims, Pruned)
	return len(victims)
}

// Flush closes every idle resource now, and every one that is opening or
// leased when it returns. The pool stays usable.
func (p *Pool[K, R]) Flush() {
	p.mu.Lock()
	p.flushed = p.table.tickets
	victims := p.removeIdle(Pruned, 0)
	p.mu.Unlock()
	p.closeAll(victims, Pruned)
}

// Close refuses further checkouts, closes every idle resource and returns the
// first error. It does not wait for leases: their resources are closed as they
// return. Later calls do nothing.
func (p *Pool[K, R]) Close() error {
	p.mu.Lock()
	if p.closed {
		p.mu.Unlock()
		return nil
	}
	victims := p.removeIdle(PoolClosed, 0)
	p.closed = true
	p.mu.Unlock()
	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.emptied = true
		p.signalIfDone()
	}()
	return p.closeAll(victims, PoolClosed)
}

// Done is closed once Close has done its work and the last lease has ended.
func (p *Pool[K, R]) Done() <-chan struct{} { return p.done }

func (p *Pool[K, R]) signalIfDone() {
	if p.emptied && p.table.total() == 0 {
		close(p.done)
	}
}

// remove frees a slot and counts its resource as gone. The caller holds the
// lock, and closes the resource after letting go of it.
func (p *Pool[K, R]) remove(i index, why Reason) R {
	if p.table.slots[i].state != opening {
		p.totals.Closed[why]++
	}
	resource := p.table.vacate(i)
	p.signalIfDone()
	return resource
}

// removeIdle removes the oldest idle slots until keep are left.
func (p *Pool[K, R]) removeIdle(why Reason, keep int) (victims []R) {
	for int(p.table.idle.len) > keep {
		victims = append(victims, p.remove(p.table.idle.oldest, why))
	}
	return victims
}

func (p *Pool[K, R]) closeAll(victims []R, why Reason) (first error) {
	for _, resource := range victims {
		if err := p.cfg.Close(resource, why); first == nil {
			first = err
		}
	}
	return first
}
