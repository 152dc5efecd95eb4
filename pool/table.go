package pool

import "time"

type state uint8

const (
	vacant state = iota
	opening
	leased
	idle
)

type slot[K comparable, R any] struct {
	resource R
	bucket   *bucket[K]
	ticket   uint64        // drawn anew at each checkout and return; a Lease must match it
	since    time.Duration // when that happened, on the monotonic clock
	links    [scopes]link
	state    state
}

// usage is the slots of one origin, or of the whole pool.
type usage struct {
	busy    list // opening and leased, in order of checkout
	idle    list // in order of return
	opening int32
}

func (u *usage) total() int  { return int(u.busy.len + u.idle.len) }
func (u *usage) leased() int { return int(u.busy.len - u.opening) }

type origin[K comparable] struct {
	usage
	key K
}

// bucket is the slots of one key.
type bucket[K comparable] struct {
	idle   list
	slots  int32
	origin *origin[K]
	key    K
}

// table holds the slots and moves them between states. It knows no limits,
// takes no lock and calls nothing.
type table[K comparable, R any] struct {
	usage
	slots   []slot[K, R]
	vacant  list
	byMono  deadlines // of the idle slots
	byWall  deadlines
	buckets map[K]*bucket[K]
	origins map[K]*origin[K]
	tickets uint64
}

func (t *table[K, R]) init(size, maxIdle int) {
	t.slots = make([]slot[K, R], size+1)
	t.byMono, t.byWall = newDeadlines(size+1, maxIdle+1), newDeadlines(size+1, maxIdle+1)
	t.buckets = map[K]*bucket[K]{}
	t.origins = map[K]*origin[K]{}
	for i := size; i > 0; i-- {
		t.push(&t.vacant, poolScope, index(i))
	}
}

func (t *table[K, R]) nextTicket() uint64 {
	t.tickets++
	return t.tickets
}

// reserve turns a vacant slot into an opening for key.
func (t *table[K, R]) reserve(key, originKey K, now instant) index {
	b := t.buckets[key]
	if b == nil {
		o := t.origins[originKey]
		if o == nil {
			o = &origin[K]{key: originKey}
			t.origins[originKey] = o
		}
		b = &bucket[K]{key: key, origin: o}
		t.buckets[key] = b
	}
	i := t.vacant.newest
	t.unlink(&t.vacant, poolScope, i)
	t.slots[i].bucket = b
	b.slots++
	t.enter(i, opening, now)
	return i
}

// enter puts a slot that is in no list into the lists of its new state.
func (t *table[K, R]) enter(i index, to state, now instant) {
	s := &t.slots[i]
	s.state, s.since, s.ticket = to, now.mono, t.nextTicket()
	o := s.bucket.origin
	if to == idle {
		t.push(&t.idle, poolScope, i)
		t.push(&o.idle, originScope, i)
		t.push(&s.bucket.idle, keyScope, i)
		return
	}
	t.push(&t.busy, poolScope, i)
	t.push(&o.busy, originScope, i)
	if to == opening {
		t.opening++
		o.opening++
	}
}

// leave takes a slot out of the lists of its state.
func (t *table[K, R]) leave(i index) {
	s := &t.slots[i]
	o := s.bucket.origin
	if s.state == idle {
		t.unlink(&t.idle, poolScope, i)
		t.unlink(&o.idle, originScope, i)
		t.unlink(&s.bucket.idle, keyScope, i)
		t.unschedule(i)
		return
	}
	t.unlink(&t.busy, poolScope, i)
	t.unlink(&o.busy, originScope, i)
	if s.state == opening {
		t.opening--
		o.opening--
	}
}

// fill turns an opening into a lease, which keeps its ticket and its age.
func (t *table[K, R]) fill(i index, resource R) {
	s := &t.slots[i]
	s.state, s.resource = leased, resource
	t.opening--
	s.bucket.origin.opening--
}

// vacate frees a slot, and the state of its key and origin if it was their last.
func (t *table[K, R]) vacate(i index) R {
	t.leave(i)
	resource, b := t.slots[i].resource, t.slots[i].bucket
	t.slots[i] = slot[K, R]{}
	t.push(&t.vacant, poolScope, i)
	if b.slots--; b.slots == 0 {
		delete(t.buckets, b.key)
	}
	if b.origin.total() == 0 {
		delete(t.origins, b.origin.key)
	}
	return resource
}
