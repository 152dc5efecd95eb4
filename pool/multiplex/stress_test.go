package multiplex

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

const (
	stressSeeds   = 8
	stressCallers = 24
	stressRounds  = 150
)

// An account is a resource's own count of its limits and uses, kept apart from the
// pool's. A use is added after the pool adds it and removed before the pool removes
// it, so a count that is too high here is too high in the pool.
type account struct {
	mu               sync.Mutex
	capacity, credit int
	opened           int
	drained, closed  bool
}

type stress struct {
	t      *testing.T
	config Config
	pool   *Pool[*account]

	building, existing atomic.Int64
	ids                sync.Map

	activated, rejected, refused, cancelled, abandoned, requeued, retired atomic.Int64
}

// The seed fixes every goroutine's choices; the scheduler adds the interleaving.
func TestStressHoldsEveryLimit(t *testing.T) {
	for seed := range uint64(stressSeeds) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				config := Config{MaxResources: 2 + int(seed%3), MaxBuilding: 1 + int(seed%2), MaxWaiters: 4 * int(seed%4)}
				pool, err := New[*account](config)
				wantErr(t, err, nil)
				s := &stress{t: t, config: config, pool: pool}
				s.run(seed)
				s.checkOutcome()
			})
		})
	}
}

func (s *stress) run(seed uint64) {
	var callers, cleaners sync.WaitGroup
	for i := range uint64(2) {
		cleaners.Go(func() { s.clean(rand.New(rand.NewPCG(seed, stressCallers+i))) })
	}
	for i := range uint64(stressCallers) {
		callers.Go(func() {
			rng := rand.New(rand.NewPCG(seed, i))
			for range stressRounds {
				s.call(rng)
				s.checkPool()
				pause(rng)
			}
			if i == 0 {
				s.pool.Close() // while slower callers are still at work
			}
		})
	}
	callers.Wait()
	cleaners.Wait()
}

// pause takes whole ticks of the fake clock, so that many goroutines wake together.
func pause(rng *rand.Rand) { time.Sleep(time.Duration(rng.IntN(3))) }

func (s *stress) call(rng *rand.Rand) {
	ctx, cancel := context.WithTimeout(s.t.Context(), time.Duration(1+rng.IntN(4)))
	defer cancel()
	use, c, err := s.pool.Reserve(ctx)
	switch {
	case use != nil:
		s.use(rng, use)
	case c != nil:
		s.build(rng, c)
	case errors.Is(err, ErrFull):
		s.refused.Add(1)
	case errors.Is(err, context.DeadlineExceeded):
		s.cancelled.Add(1)
	case !errors.Is(err, ErrClosed):
		s.t.Errorf("Reserve: %v", err)
	}
	if rng.IntN(20) == 0 {
		s.pool.Prune(rng.IntN(2))
	}
}

func (s *stress) build(rng *rand.Rand, c *Construction[*account]) {
	defer c.Abort()
	s.atMost("constructions", int(s.building.Add(1)), s.config.MaxBuilding)
	s.atMost("resources", int(s.existing.Add(1)), s.config.MaxResources)
	pause(rng)
	s.building.Add(-1)
	if rng.IntN(4) == 0 {
		s.existing.Add(-1)
		return
	}
	a := &account{capacity: 1 + rng.IntN(4), credit: 1 + rng.IntN(20)}
	id := c.Commit(a, a.capacity, a.credit).ID()
	if _, reused := s.ids.LoadOrStore(id, true); reused {
		s.t.Errorf("ID %d was reused", id)
	}
}

func (s *stress) use(rng *rand.Rand, use *Use[*account]) {
	defer use.Release()
	s.drive(rng, use.Resource())
	pause(rng)
	if rng.IntN(10) == 0 || !s.activate(use) {
		return
	}
	pause(rng)
	if rng.IntN(8) == 0 {
		s.abandoned.Add(1)
		use.Abandon()
		return
	}
	s.finish(use.Resource().Value())
}

func (s *stress) drive(rng *rand.Rand, r *Resource[*account]) {
	a := r.Value()
	a.mu.Lock()
	defer a.mu.Unlock()
	switch rng.IntN(24) {
	case 0:
		a.drained = true
		r.Drain()
	case 1, 2, 3:
		a.capacity = rng.IntN(5)
		r.SetCapacity(a.capacity)
	case 4, 5, 6:
		a.credit = rng.IntN(20)
		r.SetCredit(a.credit)
	}
}

func (s *stress) activate(use *Use[*account]) bool {
	a := use.Resource().Value()
	a.mu.Lock()
	defer a.mu.Unlock()
	if use.Activate() != nil {
		s.rejected.Add(1)
		return false
	}
	if a.drained || a.closed || a.opened >= a.capacity || a.credit <= 0 {
		s.t.Errorf("activated a use on %+v", a)
	}
	a.opened++
	a.credit--
	s.activated.Add(1)
	return true
}

func (s *stress) finish(a *account) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.opened--
}

func (s *stress) retire(a *account) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.closed || a.opened != 0 {
		s.t.Errorf("retired %+v", a)
	}
	a.closed = true
	s.existing.Add(-1)
	s.retired.Add(1)
}

func (s *stress) clean(rng *rand.Rand) {
	for {
		c, err := s.pool.NextCleanup(s.t.Context())
		if err != nil {
			return
		}
		pause(rng)
		switch {
		case rng.IntN(4) == 0:
			s.requeued.Add(1)
			c.Requeue()
		case c.Abandoned() != nil:
			s.finish(c.Resource().Value())
		default:
			s.retire(c.Resource().Value())
		}
		c.Done()
	}
}

// checkPool looks inside for what callers cannot see: room that no waiter was given.
func (s *stress) checkPool() {
	p := s.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	s.atMost("building", p.counts.Building, s.config.MaxBuilding)
	s.atMost("building + live + retiring", p.counts.resources(), s.config.MaxResources)
	s.atMost("waiters", p.waiters.Len(), s.config.MaxWaiters)
	withRoom := slices.DeleteFunc(slices.Clone(p.inService), func(r *Resource[*account]) bool {
		return min(r.capacity-r.opened, r.credit) <= r.reserved
	})
	if !slices.Equal(withRoom, p.withRoom) {
		s.t.Errorf("%d resources have room, but the pool lists %d", len(withRoom), len(p.withRoom))
	}
	canBuild := p.counts.Building < s.config.MaxBuilding && p.counts.resources() < s.config.MaxResources
	if p.waiters.Len() > 0 && (len(withRoom) > 0 || canBuild || p.counts.Closed) {
		s.t.Errorf("callers wait although they could be answered: %+v", p.counts)
	}
}

func (s *stress) checkOutcome() {
	if got := s.pool.Counts(); got != (Counts{Closed: true}) || s.existing.Load() != 0 {
		s.t.Errorf("after shutdown: %+v, with %d resources never closed", got, s.existing.Load())
	}
	events := map[string]int64{
		"activated": s.activated.Load(), "rejected": s.rejected.Load(), "refused": s.refused.Load(),
		"abandoned": s.abandoned.Load(), "requeued": s.requeued.Load(), "retired": s.retired.Load(),
	}
	if s.config.MaxWaiters > 0 {
		events["cancelled"] = s.cancelled.Load()
	}
	for event, n := range events {
		if n == 0 {
			s.t.Errorf("nothing was %s, so that path went untested", event)
		}
	}
	s.t.Logf("%+v: %v", s.config, events)
}

func (s *stress) atMost(what string, got, limit int) {
	if got > limit {
		s.t.Errorf("%s: %d, above the limit of %d", what, got, limit)
	}
}
