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
	t := p.cfg.Now()
	return instant{mono: t.Sub(p.epoch), wall: time.Duration(t.UnixNano() - p.epoch.UnixNano())}
}

func (t instant) add(d time.Duration) instant {
	if d > forever-max(t.mono, t.wall, 0) {
		return instant{forever, forever}
	}
	return instant{t.mono + d, t.wall + d}
}

func (t instant) reached(deadline instant) bool {
	return t.mono >= deadline.mono || t.wall >= deadline.wall
}

// expiry is an entry of the min-heap of idle slots. The heap is written out
// because container/heap would allocate to box each entry.
type expiry struct {
	at   instant
	slot index
}

func (t *table[K, R]) schedule(i index, at instant) {
	t.expiries = append(t.expiries, expiry{})
	t.settle(len(t.expiries)-1, expiry{at, i})
}

func (t *table[K, R]) unschedule(i index) {
	last := len(t.expiries) - 1
	moved := t.expiries[last]
	t.expiries = t.expiries[:last]
	if moved.slot != i {
		t.settle(int(t.slots[i].heapAt), moved)
	}
}

// settle moves the hole at pos up or down to where e belongs, and fills it.
func (t *table[K, R]) settle(pos int, e expiry) {
	heap := t.expiries
	for pos > 0 && e.at.mono < heap[(pos-1)/2].at.mono {
		t.place(pos, heap[(pos-1)/2])
		pos = (pos - 1) / 2
	}
	for child := 2*pos + 1; child < len(heap); child = 2*pos + 1 {
		if child+1 < len(heap) && heap[child+1].at.mono < heap[child].at.mono {
			child++
		}
		if heap[child].at.mono >= e.at.mono {
			break
		}
		t.place(pos, heap[child])
		pos = child
	}
	t.place(pos, e)
}

func (t *table[K, R]) place(pos int, e expiry) {
	t.expiries[pos] = e
	t.slots[e.slot].heapAt = int32(pos)
}

func (t *table[K, R]) expired(i index, now instant) bool {
	return now.reached(t.expiries[t.slots[i].heapAt].at)
}

// nextExpired returns an expired idle slot, or none. The heap follows the
// monotonic clock, so the slot about to be lent is checked by itself.
func (t *table[K, R]) nextExpired(candidate index, now instant) index {
	if len(t.expiries) > 0 && now.reached(t.expiries[0].at) {
		return t.expiries[0].slot
	}
	if candidate != 0 && t.expired(candidate, now) {
		return candidate
	}
	return 0
}
