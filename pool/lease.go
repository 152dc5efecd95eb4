package pool

import (
	"time"

	"github.com/silkpool/silkpool/internal/task"
)

// Lease is the sole claim to one slot. It ends once, by Release, Discard,
// DiscardLater or Detach. Later calls, on it or on a copy, do nothing, even if the slot has a
// new user. Those methods may be called concurrently.
type Lease[K comparable, R any] struct {
	// Resource is set by Checkout if Reused is true, and otherwise by Open.
	Resource R
	// Reused tells whether the resource was idle, and IdleFor for how long.
	Reused  bool
	IdleFor time.Duration

	pool      *Pool[K, R]
	slot      index
	ticket    uint64
	inherited *attempt[R] // the abandoned opening that this lease took over
}

// Release offers the resource for reuse. If the pool closes it instead, Release
// returns why, and otherwise "".
func (l *Lease[K, R]) Release() Reason { return l.ReleaseFor(forever) }

// ReleaseFor is Release for a resource that must not stay idle beyond d.
func (l *Lease[K, R]) ReleaseFor(d time.Duration) Reason {
	if l.pool == nil {
		return ""
	}
	p := l.pool
	now := p.now()
	s := l.lock()
	if s == nil {
		return ""
	}
	why := p.unwanted(l.ticket)
	if s.state == opening {
		why = Failed
	}
	if why != "" {
		l.discardAndUnlock(why)
	} else {
		p.shelveAndUnlock(l.slot, d, now)
	}
	return why
}

// unwanted says why the lease with this ticket may not return its resource, or "".
func (p *Pool[K, R]) unwanted(ticket uint64) Reason {
	switch {
	case p.closed:
		return PoolClosed
	case ticket <= p.flushed:
		return Pruned
	case p.cfg.MaxIdle == 0:
		return IdleLimit
	}
	return ""
}

// shelveAndUnlock makes a leased slot idle for at most d.
func (p *Pool[K, R]) shelveAndUnlock(i index, d time.Duration, now instant) {
	p.table.leave(i)
	p.table.enter(i, idle, now)
	p.table.schedule(i, now.add(min(d, p.cfg.IdleTimeout)))
	if int(p.table.idle.len) <= p.cfg.MaxIdle {
		p.mu.Unlock()
		return
	}
	oldest := p.condemn(p.table.idle.oldest, IdleLimit)
	p.mu.Unlock()
	p.closeBriefly(oldest)
}

// Discard closes the resource, if there is one, and then frees the slot.
func (l *Lease[K, R]) Discard(why Reason) {
	if l.lock() != nil {
		l.discardAndUnlock(why)
	}
}

// DiscardLater is Discard for a resource that is slow to close. It frees the slot
// at once and closes on another goroutine. An opening that needs the room waits
// for that, so the limits still bound what is open. A panic in that Close is dropped.
func (l *Lease[K, R]) DiscardLater(why Reason) {
	s := l.lock()
	if s == nil {
		return
	}
	if s.state == opening {
		l.discardAndUnlock(why)
		return
	}
	v := l.pool.condemn(l.slot, why)
	l.pool.mu.Unlock()
	task.Go(func() error { return l.pool.closeVictim(v) })
}

func (l *Lease[K, R]) discardAndUnlock(why Reason) {
	l.dropInherited()
	l.pool.discardAndUnlock(l.slot, why)
}

// Detach frees the slot and leaves the resource, open, to the caller.
func (l *Lease[K, R]) Detach(why Reason) {
	if l.lock() != nil {
		l.dropInherited()
		l.pool.free(l.slot, why)
		l.pool.mu.Unlock()
	}
}

// dropInherited stops an opening that was taken over and then not waited for.
func (l *Lease[K, R]) dropInherited() {
	if l.inherited != nil && l.pool.table.slots[l.slot].state == opening {
		l.inherited.stop(errGaveWay)
		l.pool.totals.OpenFailed++
	}
}

// PurgeOlder closes the resources of this lease's key that were already idle
// when it began. It is for a fault that they are likely to share. The lease
// goes on.
func (l *Lease[K, R]) PurgeOlder(why Reason) {
	s := l.lock()
	if s == nil {
		return
	}
	p, siblings := l.pool, &s.bucket.idle
	var victims []victim[K, R]
	for siblings.len > 0 && p.table.slots[siblings.oldest].ticket < l.ticket {
		victims = append(victims, p.condemn(siblings.oldest, why))
	}
	p.mu.Unlock()
	p.closeBriefly(victims...)
}

// lock returns the slot with the pool locked, or nil if the lease has ended.
func (l *Lease[K, R]) lock() *slot[K, R] {
	if l.pool == nil {
		return nil
	}
	l.pool.mu.Lock()
	if s := &l.pool.table.slots[l.slot]; s.ticket == l.ticket {
		return s
	}
	l.pool.mu.Unlock()
	return nil
}
