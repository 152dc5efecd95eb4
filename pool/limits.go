package pool

// The functions of this file decide who gets a slot. All but Oldest run under the lock.

// take returns a lease, or describes a refusal in full. If Reserve finds enough
// idle, it does neither.
func (p *Pool[K, R]) take(at *place[K], want demand, now instant, full *FullError[K]) (lease Lease[K, R]) {
	t, cfg := &p.table, p.cfg.Load()
	b, o, part := t.find(at)
	var ownIdle, kept int // kept of those may not be evicted
	if b != nil {
		ownIdle = int(b.idle.len)
	}
	if o != nil {
		o.limit = at.originLimit
	}
	if want.ahead {
		kept = ownIdle
	}
	switch {
	case want.ahead && ownIdle >= want.wantIdle:
	case want.ahead && ownIdle >= cfg.MaxIdle && ownIdle < at.originLimit:
		*full = p.describe(LimitIdle, cfg.MaxIdle, &t.usage, now)
	case part != nil && cfg.MaxPerPartition > 0 && part.inUse() >= cfg.MaxPerPartition:
		p.totals.RefusedPerPartition++
		*full = p.describe(LimitPerPartition, cfg.MaxPerPartition, &part.usage, now)
	case o != nil && o.inUse()+kept >= o.limit:
		p.totals.RefusedPerOrigin++
		*full = p.describe(LimitPerOrigin, o.limit, &o.usage, now)
	case t.inUse()+kept >= cfg.MaxTotal:
		p.totals.RefusedTotal++
		*full = p.describe(LimitTotal, cfg.MaxTotal, &t.usage, now)
	case want.reuse && ownIdle > 0:
		return p.takeIdle(at, b, now)
	default:
		return p.reserve(at, want.ahead, now)
	}
	return lease
}

func (p *Pool[K, R]) takeIdle(at *place[K], b *bucket[K], now instant) Lease[K, R] {
	if p.isFull(b.partition) {
		p.cancelAbandoned(b.partition.abandoned.oldest, errNotWanted)
	}
	i := b.idle.newest
	if p.table.hasExpired(i, now) { // the sweep has stopped short of it
		p.evict(i, Expired)
		return p.reserve(at, false, now)
	}
	idleFor := max(now.mono-p.table.slots[i].since, 0)
	p.table.leave(i)
	p.table.enter(i, leased, now)
	p.totals.Reused++
	lease := p.leaseOf(i)
	lease.Reused, lease.IdleFor = true, idleFor
	return lease
}

// reserve finds an empty slot for a key that take has admitted. At a limit it
// first evicts an idle resource, else takes over an abandoned opening of this key,
// and else cancels an abandoned opening of another.
func (p *Pool[K, R]) reserve(at *place[K], keepOwnIdle bool, now instant) Lease[K, R] {
	t := &p.table
	b, o, part := t.find(at)
	var own index
	if b != nil {
		own = b.abandoned.oldest
	}
	if p.isFull(part) {
		if own != 0 {
			return p.takeOver(own)
		}
		p.cancelAbandoned(part.abandoned.oldest, errNotWanted)
	}
	var spared *bucket[K]
	if keepOwnIdle {
		spared = b
	}
	var full *usage
	switch {
	case o != nil && !p.evictBelow(o.limit, &o.usage, originScope, spared):
		full = &o.usage
	case !p.evictBelow(p.cfg.Load().MaxTotal, &t.usage, poolScope, spared):
		full = &t.usage
	}
	if full != nil {
		if own != 0 {
			return p.takeOver(own)
		}
		p.cancelAbandoned(full.abandoned.oldest, errNotWanted)
	}
	return p.leaseOf(t.reserve(at, now))
}

// evictBelow evicts the oldest idle resources of u, but none of spared, until u has
// a free slot, and reports whether it has. That takes more than one only after
// SetLimits has lowered the limit.
func (p *Pool[K, R]) evictBelow(limit int, u *usage, in scope, spared *bucket[K]) bool {
	for i := u.idle.oldest; i != 0 && u.total() >= limit; {
		s := &p.table.slots[i]
		next := s.links[in].newer
		if s.bucket != spared {
			p.evict(i, Evicted)
		}
		i = next
	}
	return u.total() < limit
}

func (p *Pool[K, R]) isFull(part *partition) bool {
	limit := p.cfg.Load().MaxPerPartition
	return part != nil && limit > 0 && int(part.busy.len) >= limit
}

func (p *Pool[K, R]) leaseOf(i index) Lease[K, R] {
	p.totals.Peak = max(p.totals.Peak, int(p.table.busy.len))
	s := &p.table.slots[i]
	return Lease[K, R]{Resource: s.resource, pool: p, cfg: p.cfg.Load(), slot: i, generation: s.generation}
}

// describe returns a refusal by a limit that covers u.
func (p *Pool[K, R]) describe(limit Limit, bound int, u *usage, now instant) FullError[K] {
	full := FullError[K]{Limit: limit, Max: bound, Opening: int(u.opening), Leased: u.leased(), OldestAge: p.oldestAge(u, now)}
	if i := u.busy.oldest; i != 0 {
		full.OldestOrigin = p.table.slots[i].bucket.origin.key
	}
	return full
}

// Oldest returns the resource that has been in use for longest among those that
// count towards key's limit of the given kind. It is the first suspect after a
// refusal. If that slot is still opening, or there is none, ok is false.
func (p *Pool[K, R]) Oldest(key K, limit Limit) (resource R, ok bool) {
	var at place[K]
	if limit == LimitPerOrigin || limit == LimitPerPartition {
		at = p.cfg.Load().placeOf(key)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	var i index
	switch limit {
	case LimitPerOrigin:
		if o := p.table.origins[at.origin]; o != nil {
			i = o.busy.oldest
		}
	case LimitPerPartition:
		if part := p.table.partitions[at.partition]; part != nil {
			i = part.busy.oldest
		}
	default:
		i = p.table.busy.oldest
	}
	return p.table.slots[i].resource, p.table.slots[i].state == leased
}
