package pool

import (
	"errors"
	"runtime"
	"testing"
	"testing/synctest"
)

func (f *fixture) setLimits(cfg testConfig) {
	f.t.Helper()
	if err := f.SetLimits(cfg); err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) wantRefusal(key string, limit Limit) {
	f.t.Helper()
	_, err := f.Checkout(f.t.Context(), key)
	if full, ok := errors.AsType[*FullError[string]](err); !ok || full.Limit != limit {
		f.t.Errorf("got %v, want the %s limit", err, limit)
	}
}

func TestARaisedLimitAppliesToAnOriginInUse(t *testing.T) {
	f := newFixture(t, limits(1, 1, 1))
	f.lease("a", "first")
	f.wantRefusal("a", LimitPerOrigin)
	raised := limits(2, 1, 1)
	raised.OriginLimit = func(string) int { return 2 }
	f.setLimits(raised)
	f.lease("a", "second")
	f.wantRefusal("a", LimitPerOrigin)
}

func TestALoweredLimitClosesNothingAndRefusesUntilEnoughHaveEnded(t *testing.T) {
	partitioned := limits(4, 4, 4)
	partitioned.MaxPerPartition = 2
	for limit, lowered := range map[Limit]testConfig{LimitTotal: limits(2, 2, 2), LimitPerOrigin: limits(4, 2, 4), LimitPerPartition: partitioned} {
		synctest.Test(t, func(t *testing.T) {
			f := newFixture(t, limits(4, 4, 4))
			held, opening := []*testLease{f.lease("a/1", "x"), f.lease("a/1", "y"), f.lease("a/1", "z")}, f.checkout("a/1")
			f.setLimits(lowered)
			if err := opening.Open(t.Context(), opens("reserved before")); err != nil {
				t.Fatal(err)
			}
			f.wantClosed()
			key := map[Limit]string{LimitTotal: "b", LimitPerOrigin: "a/1", LimitPerPartition: "a/1"}[limit]
			for _, l := range held {
				f.wantRefusal(key, limit)
				l.Release()
			}
			f.checkout(key)
			f.wantRefusal(key, limit)
		})
	}
}

func TestIdleResourcesDoNotKeepTheOldLimitAlive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, limits(4, 4, 4))
		for range 4 {
			f.addIdle("a", "old")
		}
		f.setLimits(limits(2, 2, 2))
		f.lease("b", "new")
		f.wantCounts(0, 1, 1)
	})
}

func TestInvalidLimitsChangeNothing(t *testing.T) {
	f := newFixture(t, limits(1, 1, 1))
	if err := f.SetLimits(limits(2, 3, 2)); err == nil {
		t.Error("MaxPerOrigin beyond MaxTotal was accepted")
	}
	f.lease("a", "only")
	f.wantRefusal("b", LimitTotal)
}

func TestAnUnusedPoolIsSmallWhateverItsLimits(t *testing.T) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	const pools = 100
	for range pools {
		newFixture(t, limits(MaxSlots, MaxSlots, MaxSlots))
	}
	runtime.ReadMemStats(&after)
	if each := (after.TotalAlloc - before.TotalAlloc) / pools; each > 4<<10 {
		t.Errorf("each takes %d bytes", each)
	}
}
