package pool

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestAResourceExpiresTheMomentEitherClockSaysSo(t *testing.T) {
	for name, move := range map[string]func(*clock, time.Duration){
		"both":      (*clock).advance,
		"wall":      func(c *clock, d time.Duration) { c.wall += d },
		"monotonic": func(c *clock, d time.Duration) { c.mono, c.wall = c.mono+d, c.wall-d },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newFixture(t, limits(2, 2, 2))
				f.addIdle("a", "idle")
				move(&f.clock, time.Minute-1)
				f.checkout("b").Release()
				f.wantClosed()
				move(&f.clock, 1)
				f.wantCounts(0, 0, 1) // nothing happens in the background
				f.checkout("b")
				f.wantClosed("idle expired")
			})
		})
	}
}

func TestALaterResourceDoesNotHideOneThatExpiredDuringSleep(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, limits(2, 2, 2))
		held := f.lease("b", "fresh")
		f.addIdle("a", "slept")
		f.wall += time.Hour
		held.ReleaseFor(time.Second) // first to expire on the monotonic clock
		f.checkout("b")
		f.wantClosed("slept expired")
	})
}

func TestReleaseForShortensTheIdleTimeButCannotExtendIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, limits(3, 3, 3))
		f.lease("a", "long").ReleaseFor(time.Hour)
		f.lease("a", "short").ReleaseFor(time.Second)
		f.lease("a", "leased")
		for _, want := range []string{"short expired", "long expired"} {
			f.advance(30 * time.Second)
			if f.Collect() != 1 {
				t.Error("Collect did not count one")
			}
			f.wantClosed(want)
		}
		f.wantCounts(0, 1, 0)
	})
}

func TestWithoutAnIdleTimeoutNothingExpires(t *testing.T) {
	f := newFixture(t, testConfig{MaxTotal: 1, MaxPerOrigin: 1, MaxIdle: 1})
	f.advance(time.Hour) // now + forever must not overflow
	f.addIdle("a", "kept")
	f.advance(50 * 365 * 24 * time.Hour)
	if !f.checkout("a").Reused {
		t.Error("it expired")
	}
}
