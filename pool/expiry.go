package pool

import (
	"math"
	"time"
)

// instant is a moment on two clocks, each counted from the pool's creation.
// The monotonic clock stands still while a machine sleeps; a peer's does not.
type instant struct{ mono, wall time.Duration }

const forever = time.Duration(math.MaxInt64)

func (p *Pool[K, R]) now() instant {
	t := p.cfg.Load().Now()
	return instant{mono: t.Sub(p.epoch), wall: time.Duration(t.UnixNano() - p.epoch.UnixNano())}
}

func (t instant) add(d time.Duration) instant {
	if d > forever-max(t.mono, t.wall, 0) {
		return instant{forever, forever}
	}
	return instant{t.mono + d, t.wall + d}
}

// schedule enters an idle slot in one heap for each clock. One would not do:
// after a sleep or a step of the wall clock, their orders differ.
func (t *table[K, R]) schedule(i index, at instant) {
	t.byMono.add(i, at.mono)
	t.byWall.add(i, at.wall)
}

func (t *table[K, R]) unschedule(i index) {
	t.byMono.remove(i)
	t.byWall.remove(i)
}

// ShortenIdle makes the resources now idle at key's origin expire at most d
// after their return.
func (p *Pool[K, R]) ShortenIdle(key K, d time.Duration) {
	at, now, t := p.cfg.Load().placeOf(key), p.now(), &p.table
	p.mu.Lock()
	defer p.mu.Unlock()
	o := t.origins[at.origin]
	if o == nil {
		return
	}
	for i := o.idle.oldest; i != 0; i = t.slots[i].links[originScope].newer {
		was, wanted := t.expiry(i), now.add(max(d, 0)-max(now.mono-t.slots[i].since, 0))
		t.unschedule(i)
		t.schedule(i, instant{min(was.mono, wanted.mono), min(was.wall, wanted.wall)})
	}
}

func (t *table[K, R]) expiry(i index) instant { return instant{t.byMono.of(i), t.byWall.of(i)} }

func (t *table[K, R]) hasExpired(i index, now instant) bool {
	at := t.expiry(i)
	return now.mono >= at.mono || now.wall >= at.wall
}

// nextExpired returns an expired idle slot, or none.
func (t *table[K, R]) nextExpired(now instant) index {
	if i := t.byMono.due(now.mono); i != 0 {
		return i
	}
	return t.byWall.due(now.wall)
}
