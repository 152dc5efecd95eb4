package pool

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestNewNamesTheInvalidField(t *testing.T) {
	for want, edit := range map[string]func(*testConfig){
		"MaxTotal is 0":        func(c *testConfig) { c.MaxTotal = 0 },
		"MaxTotal is 65537":    func(c *testConfig) { c.MaxTotal = MaxSlots + 1 },
		"MaxPerOrigin is 0":    func(c *testConfig) { c.MaxPerOrigin = 0 },
		"MaxPerOrigin is 3":    func(c *testConfig) { c.MaxPerOrigin = 3 },
		"MaxIdle is -1":        func(c *testConfig) { c.MaxIdle = -1 },
		"MaxIdle is 3":         func(c *testConfig) { c.MaxIdle = 3 },
		"IdleTimeout is -1ns":  func(c *testConfig) { c.IdleTimeout = -1 },
		"OpenTimeout is -1ns":  func(c *testConfig) { c.OpenTimeout = -1 },
		"MaxPerPartition is 3": func(c *testConfig) { c.MaxPerPartition = 3 },
		"Partition is nil":     func(c *testConfig) { c.MaxPerPartition = 1 },
		"Close is nil":         func(c *testConfig) { c.Close = nil },
	} {
		cfg := limits(2, 2, 2)
		cfg.Close = func(string, Reason) error { return nil }
		edit(&cfg)
		if _, err := New(cfg); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestCheckoutTakesTheLastReturnedOfItsOwnKey(t *testing.T) {
	f := newFixture(t, limits(4, 4, 4))
	first, second := f.lease("a", "first"), f.lease("a", "second")
	second.Release()
	first.Release()
	f.addIdle("a/proxy", "other route")
	f.advance(time.Second)
	for _, want := range []string{"first", "second"} {
		if l := f.checkout("a"); l.Resource != want || !l.Reused || l.IdleFor != time.Second {
			t.Errorf("got %+v, want %s", l, want)
		}
	}
	if l := f.checkout("a"); l.Reused {
		t.Errorf("got %s", l.Resource)
	}
}

func TestAtItsLimitAnOriginEvictsOnlyItsOwnOldest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, limits(3, 2, 3))
		f.addIdle("b", "oldest of all")
		f.addIdle("a/1", "older")
		f.addIdle("a/2", "newer")
		f.checkout("a")
		f.wantClosed("older evicted")
		f.checkout("a")
		f.wantClosed("newer evicted")
		if _, err := f.Checkout(t.Context(), "a"); !errors.Is(err, ErrFull) {
			t.Errorf("got %v", err)
		}
		f.wantCounts(2, 0, 1)
	})
}

func TestAtTheTotalLimitTheOldestGoesAndTiesGoByReturn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, limits(3, 3, 3))
		a, b, c := f.lease("a", "a"), f.lease("b", "b"), f.lease("c", "c")
		b.Release()
		c.Release()
		a.Release()
		for _, want := range []string{"b evicted", "c evicted", "a evicted"} {
			f.checkout("d")
			f.wantClosed(want) // before its slot can be opened
		}
	})
}

func TestARefusalDescribesTheLimitThatWasMet(t *testing.T) {
	f := newFixture(t, limits(3, 2, 3))
	f.lease("secret", "held")
	f.advance(time.Second)
	f.lease("a/1", "held")
	f.advance(time.Second)
	f.checkout("a/2")
	for key, want := range map[string]FullError[string]{
		"a": {Limit: LimitPerOrigin, Max: 2, Opening: 1, Leased: 1, OldestOrigin: "a", OldestAge: time.Second},
		"b": {Limit: LimitTotal, Max: 3, Opening: 1, Leased: 2, OldestOrigin: "secret", OldestAge: 2 * time.Second},
	} {
		_, err := f.Checkout(t.Context(), key)
		got, ok := errors.AsType[*FullError[string]](err)
		if !ok || *got != want || !strings.Contains(err.Error(), string(want.Limit)) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %#v (%v), want %#v", key, err, err, want)
		}
	}
}

func TestARejectedKeyAndAnEndedContextFailBeforeAnythingElse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, limits(1, 1, 1))
		f.addIdle("a", "expired")
		f.advance(time.Hour)
		ended, cancel := context.WithCancelCause(t.Context())
		cancel(errBroken)
		if _, err := f.Checkout(t.Context(), "rejected"); err != ErrKeyRejected {
			t.Errorf("got %v", err)
		}
		if _, err := f.Checkout(ended, "a"); err != errBroken {
			t.Errorf("got %v", err)
		}
		if _, ok, err := f.Reserve(ended, "a", 2); ok || err != errBroken {
			t.Errorf("got %v", err)
		}
		f.wantClosed()
		f.wantCounts(0, 0, 1)
	})
}

func TestReserveAddsToItsKeysIdleResourcesUpToEachLimit(t *testing.T) {
	for want, cfg := range map[Limit]testConfig{LimitTotal: limits(3, 3, 3), LimitPerOrigin: limits(4, 2, 4), LimitIdle: limits(4, 4, 2)} {
		f := newFixture(t, cfg)
		f.lease("b", "held")
		f.addIdle("a", "first")
		f.addIdle("a", "second")
		if _, ok, err := f.Reserve(t.Context(), "a", 2); ok || err != nil {
			t.Errorf("with enough idle: got %v, %v", ok, err)
		}
		_, _, err := f.Reserve(t.Context(), "a", 3)
		if full, ok := errors.AsType[*FullError[string]](err); !ok || full.Limit != want {
			t.Errorf("got %v, want the %s limit", err, want)
		}
		f.wantClosed()
	}
}

func TestDoLendsAResourceAndKeepsItOnlyAfterSuccess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, limits(1, 1, 1))
		for _, c := range []struct {
			name, lent string
			outcome    error
		}{{"first", "first", nil}, {"unused", "first", errBroken}, {"second", "second", nil}} {
			var lent string
			reused, err := f.Do(t.Context(), "a", opens(c.name), func(name string) error { lent = name; return c.outcome })
			if lent != c.lent || reused != (c.name != c.lent) || err != c.outcome {
				t.Errorf("%+v: lent %s, reused %v, %v", c, lent, reused, err)
			}
		}
		f.wantClosed("first failed")
		wantPanic(t, "in use", func() { f.Do(t.Context(), "a", nil, func(string) error { panic("in use") }) })
		f.wantClosed("second failed")
		f.wantCounts(0, 0, 0)
	})
}

func TestDoSkipsItsCallbackWithoutAResource(t *testing.T) {
	f := newFixture(t, limits(1, 1, 1))
	fails := func(context.Context) (string, error) { return "", errBroken }
	for key, want := range map[string]error{"a": errBroken, "rejected": ErrKeyRejected} {
		if _, err := f.Do(t.Context(), key, fails, nil); err != want {
			t.Errorf("got %v, want %v", err, want)
		}
	}
	f.wantCounts(0, 0, 0)
}

func TestRefuseRestatesARefusalOutsideTheLock(t *testing.T) {
	var f *fixture
	cfg := limits(1, 1, 1)
	cfg.Refuse = func(key string, full FullError[string]) error {
		f.requireUnlocked("Refuse")
		return fmt.Errorf("%s waits for %s", key, full.OldestOrigin)
	}
	f = newFixture(t, cfg)
	f.lease("a", "only")
	if _, err := f.Checkout(t.Context(), "b"); fmt.Sprint(err) != "b waits for a" {
		t.Errorf("got %v", err)
	}
}
