package pool

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/silkpool/silkpool/internal/task"
)

// A resource is closed in one of two ways, and counts as live until Close returns.
//
// The holder of a lease closes its own in the slot. One that is closed on
// somebody else's time is a victim, and gives up its slot first: if it kept it, a
// caller of its origin could be refused through no fault of that origin's
// callers. An opening that needs the victim's room waits for the Close.

// bystanderWait is the longest that a caller waits for a Close that is none of its business.
const bystanderWait = 16 * time.Millisecond

// victim is a resource that has left its slot, and has yet to be closed.
type victim[K comparable, R any] struct {
	resource R
	origin   *origin[K]
	why      Reason
}

// condemn frees a slot that holds a resource. The caller holds the lock, and closes the victim
// after letting go of it.
func (p *Pool[K, R]) condemn(i index, why Reason) victim[K, R] {
	s := &p.table.slots[i]
	v := victim[K, R]{s.resource, s.bucket.origin, why}
	p.totals.Closed[why]++
	p.table.vacate(i)
	return v
}

func (p *Pool[K, R]) closeVictim(v victim[K, R]) error {
	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.table.countLive(v.origin, -1)
		p.signalRoom()
	}()
	return p.cfg.Close(v.resource, v.why)
}

// closeAll defers each Close, so that a panic in one does not lose the rest.
func (p *Pool[K, R]) closeAll(victims []victim[K, R]) (first error) {
	for _, v := range slices.Backward(victims) {
		defer func() { first = cmp.Or(first, p.closeVictim(v)) }()
	}
	return nil
}

// closeBriefly is for victims that the caller needs nothing from. It reports
// whether they were closed within bystanderWait. If not, that goes on.
func (p *Pool[K, R]) closeBriefly(victims ...victim[K, R]) bool {
	closing := task.Start(func() error { return p.closeAll(victims) })
	done := task.Await(closing.Done(), nil, bystanderWait)
	raise(closing.Err())
	return done
}

// closeWithin reports whether v was closed before ctx ended. If not, its Close goes on.
func (p *Pool[K, R]) closeWithin(ctx context.Context, v victim[K, R]) bool {
	if ctx.Done() == nil {
		p.closeVictim(v)
		return true
	}
	closing := task.Go(func() error { return p.closeVictim(v) })
	select {
	case <-closing.Done():
		raise(closing.Err())
		return true
	case <-ctx.Done():
		return false
	}
}

// closeIdle closes the idle slots that next names, until it names none. It
// leases one at a time, and so counts as one caller against the limits.
func (p *Pool[K, R]) closeIdle(why Reason, next func(instant) index) (n int) {
	for now := p.now(); ; n++ {
		p.mu.Lock()
		i := next(now)
		if i == 0 {
			p.mu.Unlock()
			return n
		}
		p.table.leave(i)
		p.table.enter(i, leased, now)
		p.discardAndUnlock(i, why)
	}
}

// discardAndUnlock closes the resource of a slot in use, and then frees the slot.
func (p *Pool[K, R]) discardAndUnlock(i index, why Reason) {
	s := &p.table.slots[i]
	s.ticket = p.table.nextTicket()
	resource, filled := s.resource, s.state == leased
	p.mu.Unlock()
	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.free(i, why)
	}()
	if filled {
		p.cfg.Close(resource, why)
	}
}

// free vacates a slot whose resource, if it had one, is no longer the pool's.
func (p *Pool[K, R]) free(i index, why Reason) {
	s := &p.table.slots[i]
	if s.state != opening {
		p.totals.Closed[why]++
	}
	if s.live {
		p.table.countLive(s.bucket.origin, -1)
	}
	p.table.vacate(i)
	p.signalRoom()
}

// signalRoom wakes the openings that wait for a Close, and those who await Done.
func (p *Pool[K, R]) signalRoom() {
	if p.room != nil {
		close(p.room)
		p.room = nil
	}
	if p.closed && p.table.total() == 0 && p.table.live == 0 && !p.finished {
		if p.finished = true; p.done != nil {
			close(p.done)
		}
	}
}

// closeUnused closes a resource that was opened for nobody.
func (p *Pool[K, R]) closeUnused(resource R) {
	p.mu.Lock()
	p.totals.Opened++
	p.totals.Closed[OpenedLate]++
	p.mu.Unlock()
	p.cfg.Close(resource, OpenedLate)
}
