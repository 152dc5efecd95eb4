package pool

import "context"

// reserveAndUnlock finds an empty slot for a key, whose bucket is b if it has one.
// At a limit, what gives way is first an idle resource of another key, then an
// abandoned opening of this key, which is taken over, and last any other
// abandoned opening, which is cancelled.
func (p *Pool[K, R]) reserveAndUnlock(ctx context.Context, at *place[K], b *bucket[K], now instant) (Lease[K, R], error) {
	t := &p.table
	var own, yields, evict index
	var o *origin[K]
	if b == nil {
		o = t.origins[at.origin]
	} else {
		own, o = b.abandoned.oldest, b.origin
	}
	var part *partition
	if at.partition != "" {
		part = t.partitions[at.partition]
	}
	if p.isFull(part) {
		if own != 0 {
			return p.takeOverAndUnlock(own), nil
		}
		if yields = part.abandoned.oldest; yields == 0 {
			return Lease[K, R]{}, p.refuseAndUnlock(at.key, LimitPerPartition, p.cfg.MaxPerPartition, &part.usage, now)
		}
	}

	full, in, limit, bound := &t.usage, poolScope, LimitTotal, p.cfg.MaxTotal
	madeRoom := yields != 0
	if o != nil && o.total() >= o.limit {
		full, in, limit, bound = &o.usage, originScope, LimitPerOrigin, o.limit
		madeRoom = madeRoom && t.slots[yields].bucket.origin == o
	}
	if full.total() >= bound && !madeRoom {
		switch evict = p.oldestOther(at.key, full.idle, in); {
		case evict != 0:
		case own != 0:
			return p.takeOverAndUnlock(own), nil
		case full.abandoned.len > 0:
			rival := full.abandoned.oldest
			if t.slots[rival].bucket.partition == part {
				yields = 0 // the rival makes room under both limits
			}
			p.cancelAbandoned(rival, errGaveWay)
		default:
			return Lease[K, R]{}, p.refuseAndUnlock(at.key, limit, bound, full, now)
		}
	}
	if yields != 0 {
		p.cancelAbandoned(yields, errGaveWay)
	}
	if evict != 0 {
		return p.replaceAndUnlock(ctx, at, p.condemn(evict, Evicted), now)
	}
	defer p.mu.Unlock()
	return p.leaseOf(t.reserve(at, now)), nil
}

func (p *Pool[K, R]) isFull(part *partition) bool {
	return part != nil && int(part.busy.len) >= p.cfg.MaxPerPartition
}

// oldestOther skips the slots of key, which are idle here only during Reserve.
func (p *Pool[K, R]) oldestOther(key K, l list, in scope) index {
	i := l.oldest
	for i != 0 && p.table.slots[i].bucket.key == key {
		i = p.table.slots[i].links[in].newer
	}
	return i
}

// replaceAndUnlock reserves the slot that old has left, and closes old.
func (p *Pool[K, R]) replaceAndUnlock(ctx context.Context, at *place[K], old victim[K, R], now instant) (Lease[K, R], error) {
	lease := p.leaseOf(p.table.reserve(at, now))
	p.mu.Unlock()
	closed := false
	defer func() {
		if !closed { // the caller will not get the lease, even after a panic
			lease.Discard(Failed)
		}
	}()
	if closed = p.closeWithin(ctx, old); !closed {
		return Lease[K, R]{}, context.Cause(ctx)
	}
	return lease, nil
}

// refuseAndUnlock describes u, the scope of the limit that key has met.
func (p *Pool[K, R]) refuseAndUnlock(key K, limit Limit, bound int, u *usage, now instant) error {
	full := FullError[K]{Limit: limit, Max: bound, Opening: int(u.opening), Leased: u.leased(), OldestAge: p.oldestAge(u, now)}
	if i := u.busy.oldest; i != 0 {
		full.OldestOrigin = p.table.slots[i].bucket.origin.key
	}
	switch limit {
	case LimitTotal:
		p.totals.RefusedTotal++
	case LimitPerOrigin:
		p.totals.RefusedPerOrigin++
	case LimitPerPartition:
		p.totals.RefusedPerPartition++
	}
	p.mu.Unlock()
	if p.cfg.Refuse != nil {
		return p.cfg.Refuse(key, full)
	}
	return new(full)
}

// Oldest returns the resource in the slot that has been in use for longest among
// those that count towards key's limit of the given kind: the first suspect
// after a refusal. If that slot is still opening, or there is none, ok is false.
func (p *Pool[K, R]) Oldest(key K, limit Limit) (resource R, ok bool) {
	var at place[K]
	if limit == LimitPerOrigin || limit == LimitPerPartition {
		at = p.placeOf(key)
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
