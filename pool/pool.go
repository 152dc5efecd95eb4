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

	"github.com/silkpool/silkpool/internal/task"
)

// Pool lends resources R by key K. It is safe for concurrent use.
type Pool[K comparable, R any] struct {
	cfg   Config[K, R]
	epoch time.Time

	// mu guards all below. Under it there is no clock read, close or callback.
	mu       sync.Mutex
	table    table[K, R]
	totals   Totals
	flushed  uint64 // slots with a ticket up to this one may not be reused
	closed   bool
	finished bool // closed, and nothing is left open
	// These are made only when somebody waits. A channel belongs to the
	// testing/synctest bubble that made it, and a pool may serve several.
	room, done chan struct{}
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
	p := &Pool[K, R]{cfg: cfg, epoch: cfg.Now()}
	p.table.init(cfg.MaxTotal, cfg.MaxIdle)
	p.totals.Closed = map[Reason]uint64{}
	return p, nil
}

// Collect closes the idle resources that have expired, and returns how many.
// Like Prune and Flush, it holds one slot at a time, as a caller would.
func (p *Pool[K, R]) Collect() int { return p.closeIdle(Expired, p.table.nextExpired) }

// Prune closes the oldest idle resources until at most keep are left, and
// returns how many it closed.
func (p *Pool[K, R]) Prune(keep int) int {
	p.mu.Lock()
	latest := p.table.tickets
	p.mu.Unlock()
	return p.prune(keep, latest)
}

// Flush closes every idle resource now, and every one that is opening or
// leased when it returns. It cancels abandoned openings. The pool stays usable.
func (p *Pool[K, R]) Flush() {
	p.mu.Lock()
	p.cancelAllAbandoned(errGaveWay)
	latest := p.table.tickets
	p.flushed = latest
	p.mu.Unlock()
	p.prune(0, latest)
}

// prune spares what returns after the latest ticket, or a busy pool would keep it going.
func (p *Pool[K, R]) prune(keep int, latest uint64) int {
	return p.closeIdle(Pruned, func(instant) index {
		if idle := p.table.idle; int(idle.len) > keep && p.table.slots[idle.oldest].ticket <= latest {
			return idle.oldest
		}
		return 0
	})
}

// Close refuses further checkouts, cancels abandoned openings, closes every idle
// resource and returns the first error. It does not wait for leases: their
// resources are closed as they return. Later calls do nothing.
func (p *Pool[K, R]) Close() error {
	p.mu.Lock()
	p.closed = true
	p.cancelAllAbandoned(ErrClosed)
	var victims []victim[K, R]
	for p.table.idle.len > 0 {
		victims = append(victims, p.condemn(p.table.idle.oldest, PoolClosed))
	}
	p.signalRoom()
	p.mu.Unlock()
	return p.closeAll(victims)
}

// Done is closed once Close has done its work and the last lease has ended.
func (p *Pool[K, R]) Done() <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.finished {
		return task.ClosedChan
	}
	if p.done == nil {
		p.done = make(chan struct{})
	}
	return p.done
}
