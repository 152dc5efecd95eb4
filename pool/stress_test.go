package pool

import (
	"context"
	"errors"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// tracked is a resource that notices a second user and a second Close.
type tracked struct {
	key           int
	inUse, closed atomic.Bool
}

// stress is a pool of 6 keys in 3 origins under random use.
type stress struct {
	*Pool[int, *tracked]
	t              *testing.T
	ticks          atomic.Int64
	opened, closed atomic.Uint64
}

func newStress(t *testing.T, total, perOrigin int) *stress {
	s := &stress{t: t}
	s.Pool, _ = New(Config[int, *tracked]{
		MaxTotal: total, MaxPerOrigin: perOrigin, MaxIdle: total - 1, IdleTimeout: 50,
		Origin: func(key int) int { return key / 2 },
		Now:    func() time.Time { return start.Add(time.Duration(s.ticks.Add(1))) },
		Close:  s.close,
	})
	return s
}

func (s *stress) close(r *tracked, why Reason) error {
	if r.closed.Swap(true) || r.inUse.Load() {
		s.t.Errorf("closed twice or in use, as %s", why)
	}
	s.closed.Add(1)
	runtime.Gosched()
	return nil
}

// borrow returns the error of the checkout.
func (s *stress) borrow(random *rand.Rand) error {
	ctx, cancel := context.WithCancel(s.t.Context())
	defer cancel()
	key, cancels := random.IntN(6), random.IntN(8) == 0
	lease, err := s.Checkout(ctx, key)
	if err != nil {
		return err
	}
	if !lease.Reused && lease.Open(ctx, func(context.Context) (*tracked, error) {
		if cancels {
			cancel()
		}
		s.opened.Add(1)
		return &tracked{key: key}, nil
	}) != nil {
		return nil
	}
	r := lease.Resource
	if r.inUse.Swap(true) || r.closed.Load() || r.key != key {
		s.t.Error("lent a resource that is in use, closed or of another key")
	}
	runtime.Gosched()
	r.inUse.Store(false)
	s.end(&lease, random)
	return nil
}

func (s *stress) end(lease *Lease[int, *tracked], random *rand.Rand) {
	switch random.IntN(12) {
	case 0:
		lease.PurgeOlder("purged")
		lease.Discard("discarded")
	case 1:
		lease.Detach("detached")
		s.close(lease.Resource, "detached")
	case 2:
		var discarding sync.WaitGroup
		discarding.Go(func() { lease.Discard("discarded") })
		lease.Release()
		discarding.Wait()
	default:
		lease.Release()
	}
}

func (s *stress) maintain(random *rand.Rand) {
	switch random.IntN(50) {
	case 0:
		s.Collect()
	case 1:
		s.Prune(1)
	case 2:
		s.Flush()
	}
	stats, sum := s.Stats(), 0
	for _, o := range stats.Origins {
		slots := o.Opening + o.Leased + o.Idle
		sum += slots
		if slots < 1 || slots > s.cfg.Load().MaxPerOrigin {
			s.t.Errorf("origin out of bounds: %+v", o)
		}
	}
	if c := stats.Counts; c.Total != sum || c.Total > s.cfg.Load().MaxTotal || c.Idle > s.cfg.Load().MaxIdle {
		s.t.Errorf("pool out of bounds: %+v", stats)
	}
}

// run closes the pool under the callers, and audits it once they have gone.
func (s *stress) run(callers int) (refusals int64) {
	var refused atomic.Int64
	var group sync.WaitGroup
	for caller := range callers {
		group.Go(func() {
			random := rand.New(rand.NewPCG(uint64(caller), 0))
			for turn := 0; ; turn++ {
				if turn == 1500 {
					s.Close()
				}
				if err := s.borrow(random); errors.Is(err, ErrFull) {
					refused.Add(1)
					runtime.Gosched()
				} else if err != nil {
					return
				}
				s.maintain(random)
			}
		})
	}
	group.Wait()
	<-s.Done()
	synctest.Wait() // for abandoned openings
	s.audit()
	return refused.Load()
}

func (s *stress) audit() {
	totals, counted := s.Stats().Totals, uint64(0)
	for _, n := range totals.Closed {
		counted += n
	}
	if opened := s.opened.Load(); opened == 0 || s.closed.Load() != opened || totals.Opened != opened || counted != opened {
		s.t.Errorf("opened %d and closed %d; the pool counted %+v", opened, s.closed.Load(), totals)
	}
}

func TestCallersWithinTheLimitsAreNeverRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		if refusals := newStress(t, 6, 6).run(6); refusals != 0 {
			t.Errorf("%d refusals", refusals)
		}
	})
}

func TestTooManyCallersAreRefusedAndTheBoundsHold(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		if refusals := newStress(t, 5, 2).run(16); refusals == 0 {
			t.Error("the limits were never met")
		}
	})
}
