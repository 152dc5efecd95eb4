package pool

import (
	"context"
	"runtime"
	"testing"
	"testing/synctest"
	"time"
)

func withOpenTimeout(d time.Duration) testConfig {
	cfg := limits(1, 1, 1)
	cfg.OpenTimeout = d
	return cfg
}

func TestAnAbandonedOpeningFreesItsSlotAtOnceAndIsClosedWhenItArrives(t *testing.T) {
	for want, bounds := range map[error]struct{ caller, pool time.Duration }{
		errBroken:         {time.Second, time.Minute},
		ErrOpeningExpired: {time.Minute, time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			f, began := newFixture(t, withOpenTimeout(bounds.pool)), time.Now()
			ctx, cancel := context.WithTimeoutCause(t.Context(), bounds.caller, errBroken)
			defer cancel()
			var told error
			arrive := make(chan struct{})
			err := f.checkout("a").Open(ctx, func(ctx context.Context) (string, error) {
				<-arrive
				told = context.Cause(ctx)
				return "late", nil
			})
			if err != want || time.Since(began) != time.Second {
				t.Errorf("got %v after %v, want %v", err, time.Since(began), want)
			}
			f.lease("a", "next")
			close(arrive)
			synctest.Wait()
			f.wantClosed("late opened_late")
			f.wantCounts(0, 1, 0)
			if told != want {
				t.Errorf("open was told %v, want %v", told, want)
			}
		})
	}
}

func TestAResourceThatArrivesTooLateIsClosedUnused(t *testing.T) {
	for want, meanwhile := range map[error]func(*fixture, *testLease, context.CancelFunc){
		context.Canceled:  func(_ *fixture, _ *testLease, cancel context.CancelFunc) { cancel() },
		ErrOpeningExpired: func(f *fixture, _ *testLease, _ context.CancelFunc) { f.advance(time.Second) },
		ErrClosed:         func(f *fixture, _ *testLease, _ context.CancelFunc) { f.Close() },
		errNotReserved:    func(_ *fixture, l *testLease, _ context.CancelFunc) { l.Discard("discarded") },
	} {
		synctest.Test(t, func(t *testing.T) {
			f := newFixture(t, withOpenTimeout(time.Second))
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			f.concurrent = true
			l := f.checkout("a")
			err := l.Open(ctx, func(context.Context) (string, error) {
				meanwhile(f, l, cancel)
				return "late", nil
			})
			synctest.Wait()
			if err != want || l.Resource != "" {
				t.Errorf("got %q, %v; want %v", l.Resource, err, want)
			}
			f.wantClosed("late opened_late")
			f.wantCounts(0, 0, 0)
		})
	}
}

func TestAnOpeningThatFailsPanicsOrExitsFreesItsSlot(t *testing.T) {
	f := newFixture(t, limits(1, 1, 1))
	if err := f.checkout("a").Open(t.Context(), func(context.Context) (string, error) { return "half", errBroken }); err != errBroken {
		t.Errorf("got %v", err)
	}
	wantPanic(t, "in open", func() {
		f.checkout("a").Open(t.Context(), func(context.Context) (string, error) { panic("in open") })
	})
	if err := f.checkout("a").Open(t.Context(), func(context.Context) (string, error) { runtime.Goexit(); return "", nil }); err == nil {
		t.Error("Goexit counted as success")
	}
	f.wantClosed()
	f.wantCounts(0, 0, 0)
	if totals := f.Stats().Totals; totals.OpenFailed != 3 || totals.Opened != 0 {
		t.Errorf("got %+v", totals)
	}
}

func TestTheContextOfAGoodOpeningHasTheCallersValuesAndNeverEnds(t *testing.T) {
	type tag struct{}
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(context.WithValue(t.Context(), tag{}, "value"))
		var given context.Context
		err := newFixture(t, withOpenTimeout(time.Second)).checkout("a").Open(ctx, func(ctx context.Context) (string, error) {
			given = ctx
			return "tied", nil
		})
		cancel()
		time.Sleep(time.Hour)
		if err != nil || given.Value(tag{}) != "value" || given.Err() != nil {
			t.Errorf("got %v, and a context with %v, %v", err, given.Value(tag{}), given.Err())
		}
	})
}

func TestOfTwoOpeningsInOneSlotTheFirstToArriveStays(t *testing.T) {
	for outcome, closed := range map[error][]string{nil: {"loser opened_late"}, errBroken: nil} {
		synctest.Test(t, func(t *testing.T) {
			f := newFixture(t, limits(1, 1, 1))
			l := f.checkout("a")
			err := l.Open(t.Context(), func(ctx context.Context) (string, error) {
				l.Open(ctx, opens("winner"))
				return "loser", outcome
			})
			if err == nil || l.Resource != "winner" {
				t.Errorf("got %q, %v", l.Resource, err)
			}
			f.wantClosed(closed...)
			f.wantCounts(0, 1, 0)
		})
	}
}

func TestResourceThatOpensTooLateDoesNotHoldItsCallerWhileItCloses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := limits(1, 1, 1)
		cfg.OpenTimeout = time.Minute
		f := newFixture(t, cfg)
		f.concurrent = true
		f.onClose = func(string) error { time.Sleep(time.Hour); return nil }
		began := time.Now()
		err := f.checkout("a").Open(t.Context(), func(context.Context) (string, error) {
			f.advance(time.Minute)
			return "late", nil
		})
		if took := time.Since(began); err != ErrOpeningExpired || took > time.Second {
			t.Errorf("got %v after %v", err, took)
		}
		f.wantCounts(0, 0, 0)
		time.Sleep(2 * time.Hour)
	})
}
