package pool

import (
	"cmp"
	"time"

	"github.com/silkpool/silkpool/internal/task"
)

// Lease.Discard closes a resource in its slot. Any other close is an eviction,
// which frees the slot first, so that a slow Close gets nobody refused. Either way
// the resource counts as live until Close returns, and an opening waits until the
// live resources are below the limits.

// eviction is the close of something that has left its slot.
type eviction struct {
	close  func() error // Config.Close; a panic is caught here alone
	closed func(error)  // gives its room to the next opening
}

// update runs change under the lock, and returns what change has evicted. The
// caller must pass that to closeAll, closeBriefly or closeLater.
func (p *Pool[K, R]) update(change func()) []eviction {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
	evicted := p.evicted
	p.evicted = nil
	return evicted
}

// evict frees a slot that holds a resource. It must be called within update.
func (p *Pool[K, R]) evict(i index, why Reason) {
	resource, closeResource := p.table.slots[i].resource, p.cfg.Load().Close
	p.totals.Closed[why]++
	p.evicted = append(p.evicted, eviction{func() error { return closeResource(resource, why) }, p.vacateLive(i)})
}

// vacateLive frees a slot whose resource stays live until release is called.
func (p *Pool[K, R]) vacateLive(i index) (release func(error)) {
	o := p.table.slots[i].bucket.origin
	p.table.vacate(i)
	return func(error) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.table.countLive(o, -1)
		p.signalRoom()
	}
}

func (p *Pool[K, R]) evictExpired(now instant, most int) {
	for range most {
		i := p.table.nextExpired(now)
		if i == 0 {
			return
		}
		p.evict(i, Expired)
	}
}

func (p *Pool[K, R]) evictIdleBeyond(keep int, why Reason) {
	for int(p.table.idle.len) > max(keep, 0) {
		p.evict(p.table.idle.oldest, why)
	}
}

// startClosing closes one after the other for task.ShortWait, or until giveUp is
// closed. Then it starts all the rest side by side, and returns.
func startClosing(giveUp <-chan struct{}, evicted []eviction) (closing []*task.Task) {
	deadline := time.Now().Add(task.ShortWait)
	for _, e := range evicted {
		started := task.GoThen(e.close, e.closed)
		closing = append(closing, started)
		if left := time.Until(deadline); left > 0 {
			task.Await(started.Done(), giveUp, left)
		}
	}
	return closing
}

// closeLater does not wait. A panic in Close is dropped.
func closeLater(evicted []eviction) {
	if len(evicted) > 0 {
		go startClosing(nil, evicted)
	}
}

// closeBriefly waits for task.ShortWait at most. It resumes a panic that has come by then.
func closeBriefly(giveUp <-chan struct{}, evicted []eviction) {
	if len(evicted) == 0 {
		return
	}
	for _, closing := range startClosing(giveUp, evicted) {
		task.Repanic(closing.Err())
	}
}

// closeAll waits for every Close. It returns the first error, or resumes the first panic.
func closeAll(evicted []eviction) (first error) {
	closing := startClosing(nil, evicted)
	for _, c := range closing {
		<-c.Done()
	}
	for _, c := range closing {
		task.Repanic(c.Err())
		first = cmp.Or(first, c.Err())
	}
	return first
}

// free vacates a slot that has nothing left to close.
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

// takeRoom counts an opening as live and returns nil, or else returns a channel
// that is closed when it should ask again. Only a close in progress can stand in
// its way: slots in use beyond a limit that SetLimits has lowered do not.
func (p *Pool[K, R]) takeRoom(s *slot[K, R]) <-chan struct{} {
	t, o := &p.table, s.bucket.origin
	if !s.live && int(o.live) < max(o.limit, o.total()) && int(t.live) < max(p.cfg.Load().MaxTotal, t.total()) {
		s.live = true
		t.countLive(o, 1)
	}
	if s.live {
		return nil
	}
	if p.room == nil {
		p.room = make(chan struct{})
	}
	return p.room
}

// signalRoom wakes the openings that wait for a Close, and those who await Done.
func (p *Pool[K, R]) signalRoom() {
	if p.room != nil {
		close(p.room)
		p.room = nil
	}
	if p.done != nil && p.finished() {
		close(p.done)
		p.done = nil
	}
}

func (p *Pool[K, R]) finished() bool { return p.closed && p.table.total() == 0 && p.table.live == 0 }
