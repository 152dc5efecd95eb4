package multiplex

type useState int

const (
	useReserved useState = iota
	useActive
	useAbandoned
	useEnded
)

// A Use is one share of a resource, which cannot retire while the use lasts. It
// begins as a reservation and is activated when work opens. The first Release or
// Abandon takes effect and later ones do nothing, so either can be deferred.
//
// A Use is safe for concurrent use. It is never recycled, so its address can key
// whatever the driver knows about the work.
type Use[T any] struct {
	resource *Resource[T]
	state    useState // guarded by resource.pool.mu
}

// Resource returns the resource that the use is a share of.
func (u *Use[T]) Resource() *Resource[T] { return u.resource }

// Activate checks admission again and spends one credit. Call it just before
// opening work on the resource. On an active use it does nothing.
//
// If the resource has since begun to drain, or lost the capacity or credit,
// Activate ends the use and returns [ErrRejected]. It also returns ErrRejected
// after Release or Abandon.
func (u *Use[T]) Activate() error {
	r, p := u.resource, u.resource.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if u.state == useReserved {
		if r.admits(0) {
			u.open()
		} else {
			u.end()
		}
	}
	if u.state != useActive {
		return ErrRejected
	}
	return nil
}

// Release ends a use that leaves nothing to clean up, and frees its capacity.
func (u *Use[T]) Release() {
	p := u.resource.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if u.state == useReserved || u.state == useActive {
		u.end()
	}
}

// Abandon leaves unfinished work to the cleanup loop. The use keeps its capacity
// until [Cleanup.Done]. A use that was never activated is simply released.
func (u *Use[T]) Abandon() {
	p := u.resource.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	switch u.state {
	case useReserved:
		u.end()
	case useActive:
		u.state = useAbandoned
		p.counts.Active--
		p.counts.Abandoned++
		p.queueCleanup(u.resource, u)
	}
}

// The methods below need the pool's lock held.

// open does not call Resource.update, since the use takes exactly the room that it had reserved.
func (u *Use[T]) open() {
	r, p := u.resource, u.resource.pool
	u.state = useActive
	r.reserved--
	r.opened++
	p.counts.Reserved--
	p.counts.Active++
	if r.credit != Unlimited {
		r.credit--
	}
}

func (u *Use[T]) end() {
	r, p := u.resource, u.resource.pool
	switch u.state {
	case useReserved:
		r.reserved--
		p.counts.Reserved--
	case useActive:
		r.opened--
		p.counts.Active--
	case useAbandoned:
		r.opened--
		p.counts.Abandoned--
	}
	u.state = useEnded
	r.update()
}
