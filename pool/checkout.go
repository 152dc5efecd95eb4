package pool

import "context"

// Checkout leases the idle resource of key that was returned last. If there is
// none it reserves an empty slot, for the caller to fill with [Lease.Open],
// first closing the oldest idle resource that stands in the way. If no slot can
// be had it returns a *FullError at once.
func (p *Pool[K, R]) Checkout(ctx context.Context, key K) (Lease[K, R], error) {
	originKey := p.originOf(key)
	own, now, err := p.lockFor(ctx, key)
	if err != nil {
		return Lease[K, R]{}, err
	}
	if own.len == 0 {
		return p.reserveAndUnlock(key, originKey, now)
	}
	i := own.newest
	s := &p.table.slots[i]
	idleFor := max(now.mono-s.since, 0)
	p.table.leave(i)
	p.table.enter(i, leased, now)
	p.totals.Reused++
	p.notePeak()
	lease := Lease[K, R]{Resource: s.resource, Reused: true, IdleFor: idleFor, pool: p, slot: i, ticket: s.ticket}
	p.mu.Unlock()
	return lease, nil
}

// Reserve is for opening resources ahead of need. If fewer than wantIdle of key
// are idle, it reserves an empty slot as Checkout does, but never takes or
// evicts one of those. Otherwise ok is false.
func (p *Pool[K, R]) Reserve(ctx context.Context, key K, wantIdle int) (lease Lease[K, R], ok bool, err error) {
	originKey := p.originOf(key)
	own, now, err := p.lockFor(ctx, key)
	if err != nil {
		return lease, false, err
	}
	have := int(own.len)
	if have >= wantIdle {
		p.mu.Unlock()
		return lease, false, nil
	}
	if have >= p.cfg.MaxIdle && have < p.cfg.MaxPerOrigin {
		return lease, false, p.refuseAndUnlock(key, LimitIdle, &p.table.usage, now)
	}
	lease, err = p.reserveAndUnlock(key, originKey, now)
	return lease, err == nil, err
}

// Do lends a resource of key to use, calling open if none is idle, and reports
// whether it was reused. The resource goes back to the pool if use returns nil.
// It is closed if use fails or panics.
func (p *Pool[K, R]) Do(ctx context.Context, key K, open func(context.Context) (R, error), use func(R) error) (reused bool, err error) {
	lease, err := p.Checkout(ctx, key)
	if err != nil {
		return false, err
	}
	defer lease.Discard(Failed)
	if !lease.Reused {
		if err := lease.Open(ctx, open); err != nil {
			return false, err
		}
	}
	if err = use(lease.Resource); err == nil {
		lease.Release()
	}
	return lease.Reused, err
}

// lockFor admits key, closes what has expired and returns the idle list of key.
// Unless it fails, it returns holding the lock.
func (p *Pool[K, R]) lockFor(ctx context.Context, key K) (own list, now instant, err error) {
	if p.cfg.Accepts != nil && !p.cfg.Accepts(key) {
		return own, now, ErrKeyRejected
	}
	// A Close can take a while, so each turn looks at the context and the clock anew.
	for ctx.Err() == nil {
		now = p.now()
		p.mu.Lock()
		if p.closed {
			p.mu.Unlock()
			return own, now, ErrClosed
		}
		i := p.table.nextExpired(now)
		if i == 0 {
			if b := p.table.buckets[key]; b != nil {
				own = b.idle
			}
			return own, now, nil
		}
		victim := p.remove(i, Expired)
		p.mu.Unlock()
		p.cfg.Close(victim, Expired)
	}
	return own, now, context.Cause(ctx)
}

func (p *Pool[K, R]) originOf(key K) K {
	if p.cfg.Origin == nil {
		return key
	}
	return p.cfg.Origin(key)
}

func (p *Pool[K, R]) reserveAndUnlock(key, originKey K, now instant) (Lease[K, R], error) {
	var evict index
	if o := p.table.origins[originKey]; o != nil && o.total() >= p.cfg.MaxPerOrigin {
		if evict = p.oldestOther(key, o.idle, originScope); evict == 0 {
			return Lease[K, R]{}, p.refuseAndUnlock(key, LimitPerOrigin, &o.usage, now)
		}
	} else if p.table.total() >= p.cfg.MaxTotal {
		if evict = p.oldestOther(key, p.table.idle, poolScope); evict == 0 {
			return Lease[K, R]{}, p.refuseAndUnlock(key, LimitTotal, &p.table.usage, now)
		}
	}
	var victim R
	if evict != 0 {
		victim = p.remove(evict, Evicted)
	}
	i := p.table.reserve(key, originKey, now)
	p.notePeak()
	lease := Lease[K, R]{pool: p, slot: i, ticket: p.table.slots[i].ticket}
	p.mu.Unlock()
	if evict != 0 {
		lease.replace(victim)
	}
	return lease, nil
}

// oldestOther skips the slots of key, which are idle here only during Reserve.
func (p *Pool[K, R]) oldestOther(key K, l list, in scope) index {
	i := l.oldest
	for i != 0 && p.table.slots[i].bucket.key == key {
		i = p.table.slots[i].links[in].newer
	}
	return i
}

// refuseAndUnlock describes u, the scope of the limit that key has met.
func (p *Pool[K, R]) refuseAndUnlock(key K, limit Limit, u *usage, now instant) error {
	full := FullError[K]{Limit: limit, Max: p.cfg.MaxIdle, Opening: int(u.opening), Leased: u.leased(), OldestAge: p.oldestAge(u, now)}
	if i := u.busy.oldest; i != 0 {
		full.OldestOrigin = p.table.slots[i].bucket.origin.key
	}
	switch limit {
	case LimitTotal:
		full.Max = p.cfg.MaxTotal
		p.totals.RefusedTotal++
	case LimitPerOrigin:
		full.Max = p.cfg.MaxPerOrigin
		p.totals.RefusedPerOrigin++
	}
	p.mu.Unlock()
	if p.cfg.Refuse != nil {
		return p.cfg.Refuse(key, full)
	}
	return new(full)
}
