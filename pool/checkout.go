package pool

import (
	"cmp"
	"context"
)

// maxSweep, with the one victim whose slot is taken, keeps a checkout to 16
// closes however many resources have expired.
const maxSweep = 15

// Checkout leases the idle resource of key that was returned last. If there is
// none it reserves an empty slot, for the caller to fill with [Lease.Open],
// first closing the oldest idle resource that stands in the way. If no slot can
// be had it returns a *FullError at once.
//
// It closes at most 16 expired resources, and never lends one. It waits only
// briefly for their Close, and for that of the one in its way until ctx ends.
func (p *Pool[K, R]) Checkout(ctx context.Context, key K) (Lease[K, R], error) {
	at := p.placeOf(key)
	now, err := p.sweepAndLock(ctx, key, maxSweep)
	if err != nil {
		return Lease[K, R]{}, err
	}
	b := p.table.buckets[key]
	if b == nil || b.idle.len == 0 {
		return p.reserveAndUnlock(ctx, &at, b, now)
	}
	if part := b.partition; p.isFull(part) {
		if part.abandoned.len == 0 {
			return Lease[K, R]{}, p.refuseAndUnlock(key, LimitPerPartition, p.cfg.MaxPerPartition, &part.usage, now)
		}
		p.cancelAbandoned(part.abandoned.oldest, errGaveWay)
	}
	i := b.idle.newest
	if why := p.unfit(i, now); why != "" {
		return p.replaceAndUnlock(ctx, &at, p.condemn(i, why), now)
	}
	idleFor := max(now.mono-p.table.slots[i].since, 0)
	p.table.leave(i)
	p.table.enter(i, leased, now)
	p.totals.Reused++
	lease := p.leaseOf(i)
	lease.Reused, lease.IdleFor = true, idleFor
	p.mu.Unlock()
	return lease, nil
}

// Reserve is for opening resources ahead of need. If fewer than wantIdle of key
// are idle, it reserves an empty slot as Checkout does, but never takes or
// evicts one of those. Otherwise ok is false.
func (p *Pool[K, R]) Reserve(ctx context.Context, key K, wantIdle int) (lease Lease[K, R], ok bool, err error) {
	at := p.placeOf(key)
	now, err := p.sweepAndLock(ctx, key, MaxSlots)
	if err != nil {
		return lease, false, err
	}
	have, b := 0, p.table.buckets[key]
	if b != nil {
		have = int(b.idle.len)
	}
	if have >= wantIdle {
		p.mu.Unlock()
		return lease, false, nil
	}
	if have >= p.cfg.MaxIdle && have < at.originLimit {
		return lease, false, p.refuseAndUnlock(key, LimitIdle, p.cfg.MaxIdle, &p.table.usage, now)
	}
	lease, err = p.reserveAndUnlock(ctx, &at, b, now)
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

func (p *Pool[K, R]) placeOf(key K) place[K] {
	at := place[K]{key: key, origin: key, originLimit: p.cfg.MaxPerOrigin}
	if p.cfg.Origin != nil {
		at.origin = p.cfg.Origin(key)
	}
	if p.cfg.OriginLimit != nil {
		at.originLimit = cmp.Or(max(p.cfg.OriginLimit(at.origin), 0), at.originLimit)
	}
	if p.cfg.MaxPerPartition > 0 {
		at.partition = p.cfg.Partition(key)
	}
	return at
}

// sweepAndLock admits key and closes up to most expired resources. Unless it
// fails, it returns holding the lock.
func (p *Pool[K, R]) sweepAndLock(ctx context.Context, key K, most int) (now instant, err error) {
	if p.cfg.Accepts != nil && !p.cfg.Accepts(key) {
		return now, ErrKeyRejected
	}
	// A Close can take a while, so each turn looks at the context and the clock anew.
	for swept := 0; ctx.Err() == nil; swept++ {
		now = p.now()
		p.mu.Lock()
		if p.closed {
			p.mu.Unlock()
			return now, ErrClosed
		}
		i := p.table.nextExpired(now)
		if i == 0 || swept == most {
			return now, nil
		}
		expired := p.condemn(i, Expired)
		p.mu.Unlock()
		if !p.closeBriefly(expired) {
			most = swept + 1
		}
	}
	return now, context.Cause(ctx)
}

// unfit says why an idle slot may not be lent, or "". A sweep or a Flush has
// yet to reach such a slot.
func (p *Pool[K, R]) unfit(i index, now instant) Reason {
	switch {
	case p.table.hasExpired(i, now):
		return Expired
	case p.table.slots[i].ticket <= p.flushed:
		return Pruned
	}
	return ""
}

func (p *Pool[K, R]) leaseOf(i index) Lease[K, R] {
	p.totals.Peak = max(p.totals.Peak, int(p.table.busy.len))
	s := &p.table.slots[i]
	return Lease[K, R]{Resource: s.resource, pool: p, slot: i, ticket: s.ticket}
}
