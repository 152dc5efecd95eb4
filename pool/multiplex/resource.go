package multiplex

import "math"

// Unlimited is a capacity that is never reached, or a credit that is never spent.
const Unlimited = math.MaxInt

type resourceState int

const (
	resourceInService resourceState = iota
	resourceDraining
	resourceRetired // queued for cleanup; the last state
)

// A Resource is one value registered in a [Pool], and its driver's handle on it.
// It is safe for concurrent use. Once it is draining, SetCapacity and SetCredit have
// no effect, so a late call cannot change the resource that replaces it.
type Resource[T any] struct {
	pool  *Pool[T]
	id    uint64
	value T

	// Guarded by pool.mu.
	state    resourceState
	capacity int
	credit   int
	reserved int // uses not yet activated
	opened   int // uses active or abandoned
}

// ID numbers the resource in order of commit, from 1. A pool never reuses an ID.
func (r *Resource[T]) ID() uint64 { return r.id }

// Value returns what was committed. Concurrent uses all share it.
func (r *Resource[T]) Value() T { return r.value }

// SetCapacity sets how many uses the resource serves at once. Lowering it leaves
// active uses alone, but may reject reservations. Zero or less pauses the resource.
func (r *Resource[T]) SetCapacity(n int) {
	r.pool.mu.Lock()
	defer r.pool.mu.Unlock()
	r.capacity = n
	r.update()
}

// SetCredit sets how many more uses may be activated, those now reserved included.
// Each activation spends one, and only SetCredit gives any back: a resource that
// has run out keeps its place in the pool until it gets more or is retired.
//
// To keep an exact count, call SetCredit and [Use.Activate] under one lock.
func (r *Resource[T]) SetCredit(n int) {
	r.pool.mu.Lock()
	defer r.pool.mu.Unlock()
	r.credit = n
	r.update()
}

// Drain takes the resource out of service permanently. It gets no new use, its
// reservations are rejected, and it goes to cleanup when its last use has ended.
func (r *Resource[T]) Drain() {
	r.pool.mu.Lock()
	defer r.pool.mu.Unlock()
	r.drain()
}

// The methods below need pool.mu held.

func (r *Resource[T]) drain() {
	if r.state == resourceInService {
		r.state = resourceDraining
		r.pool.inService.remove(r)
		r.update()
	}
}

func (r *Resource[T]) unused() bool { return r.reserved+r.opened == 0 }

// admits reports whether there is room for one more use, if ahead others are activated first.
func (r *Resource[T]) admits(ahead int) bool {
	return r.state == resourceInService && r.opened+ahead < r.capacity && ahead < r.credit
}

func (r *Resource[T]) reserve() *Use[T] {
	r.reserved++
	r.pool.counts.Reserved++
	if !r.admits(r.reserved) {
		r.pool.withRoom.remove(r)
	}
	return &Use[T]{resource: r}
}

// update must follow each change to r. It gives any room to the waiters, and queues
// a draining resource for cleanup once it is unused.
func (r *Resource[T]) update() {
	p := r.pool
	if r.admits(r.reserved) {
		p.withRoom.add(r)
	} else {
		p.withRoom.remove(r)
	}
	if r.state == resourceDraining && r.unused() {
		r.state = resourceRetired
		p.counts.Live--
		p.counts.Retiring++
		p.queueCleanup(r, nil)
	}
	p.serveWaiters()
}
