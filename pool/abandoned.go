package pool

import "cmp"

// abandon ends the lease and lets its opening go on, if Config.Adopt asks for
// that and the resource could be kept.
func (l *Lease[K, R]) abandon(a *attempt[R]) bool {
	p := l.pool
	if p.cfg.Adopt == nil || !l.lockOpening() {
		return false
	}
	defer p.mu.Unlock()
	if a.ctx.Err() != nil || p.unwanted(l.ticket) != "" {
		return false
	}
	p.table.setAbandoned(l.slot, a)
	select {
	case a.left <- struct{}{}:
	default:
	}
	return true
}

// takeOverAndUnlock leases an abandoned opening, for Open to wait for.
func (p *Pool[K, R]) takeOverAndUnlock(i index) Lease[K, R] {
	defer p.mu.Unlock()
	a := p.table.slots[i].abandoned
	p.table.setAbandoned(i, nil)
	select {
	case <-a.left:
	default:
	}
	lease := p.leaseOf(i)
	lease.inherited = a
	return lease
}

// cancelAbandoned refunds an abandoned opening. Ending its context under the
// lock is safe: package context runs any callback on another goroutine.
func (p *Pool[K, R]) cancelAbandoned(i index, cause error) {
	p.table.slots[i].abandoned.stop(cause)
	p.table.setAbandoned(i, nil)
	p.totals.OpenFailed++
	p.free(i, Failed)
}

func (p *Pool[K, R]) cancelAllAbandoned(cause error) {
	for p.table.abandoned.len > 0 {
		p.cancelAbandoned(p.table.abandoned.oldest, cause)
	}
}

// adopt makes the resource of an abandoned opening idle, in one step, so that the
// slot never stops giving way. It reports false if the opening has failed, or
// has a caller again.
func (p *Pool[K, R]) adopt(a *attempt[R], result opened[R]) bool {
	idleFor := forever
	if result.err == nil {
		idleFor = p.cfg.Adopt(result.resource)
	}
	now := p.now()
	p.mu.Lock()
	if p.table.slots[a.slot].abandoned != a {
		p.mu.Unlock()
		return false
	}
	if result.err != nil || p.overdue(a, now) {
		p.cancelAbandoned(a.slot, cmp.Or(result.err, ErrOpeningExpired))
		p.mu.Unlock()
		return false
	}
	p.table.setAbandoned(a.slot, nil)
	p.table.fill(a.slot, result.resource)
	p.totals.Opened++
	p.shelveAndUnlock(a.slot, idleFor, now)
	return true
}
