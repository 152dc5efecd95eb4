package pool

import "time"

// Lease is the sole claim to one slot. It ends once, by Release, Discard or
// Detach. Later calls, on it or on a copy, do nothing, even if the slot has a
// new user. Those methods may be called concurrently.
type Lease[K comparable, R any] struct {
	// Resource is set by Checkout if Reused is true, and otherwise by Open.
	Resource R
	// Reused tells whether the resource was idle, and IdleFor for how long.
	Reused  bool
	IdleFor time.Duration

	pool   *Pool[K, R]
	slot   index
	ticket uint64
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
	if why := p.unwanted(s); why != "" {
		l.discardAndUnlock(s, why)
		return why
	}
	p.table.leave(l.slot)
	p.table.enter(l.slot, idle, now)
	p.table.schedule(l.slot, now.add(min(d, p.cfg.IdleTimeout)))
	if int(p.table.idle.len) <= p.cfg.MaxIdle {
		p.mu.Unlock()
		return ""
	}
	oldest := p.remove(p.table.idle.oldest, IdleLimit)
	p.mu.Unlock()
	p.cfg.Close(oldest, IdleLimit)
	return ""
}

func (p *Pool[K, R]) unwanted(s *slot[K, R]) Reason {
	switch {
	case s.state == opening:
		return Failed
	case p.closed:
		return PoolClosed
	case s.ticket <= p.flushed:
		return Pruned
	case p.cfg.MaxIdle == 0:
		return IdleLimit
	}
	return ""
}

// Discard closes the resource, if there is one, and then frees the slot.
func (l *Lease[K, R]) Discard(why Reason) {
	if s := l.lock(); s != nil {
		l.discardAndUnlock(s, why)
	}
}

// Detach frees the slot and leaves the resource, open, to the caller.
func (l *Lease[K, R]) Detach(why Reason) {
	if l.lock() != nil {
		l.pool.remove(l.slot, why)
		l.pool.mu.Unlock()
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
	var victims []R
	for siblings.len > 0 && p.table.slots[siblings.oldest].ticket < l.ticket {
		victims = append(victims, p.remove(siblings.oldest, why))
	}
	p.mu.Unlock()
	p.closeAll(victims, why)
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

// discardAndUnlock keeps the slot charged during Close, so that a replacement
// is never open beside the resource that it replaces.
func (l *Lease[K, R]) discardAndUnlock(s *slot[K, R], why Reason) {
	p := l.pool
	s.ticket = p.table.nextTicket()
	resource, filled := s.resource, s.state == leased
	p.mu.Unlock()
	defer func() {
		p.mu.Lock()
		p.remove(l.slot, why)
		p.mu.Unlock()
	}()
	if filled {
		p.cfg.Close(resource, why)
	}
}

// replace closes the resource whose slot this lease took. Nobody holds the
// lease yet, so a panic in Close must end it.
func (l *Lease[K, R]) replace(victim R) {
	returned := false
	defer func() {
		if !returned {
			l.Discard(Failed)
		}
	}()
	l.pool.cfg.Close(victim, Evicted)
	returned = true
}
