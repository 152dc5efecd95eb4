package multiplex

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
)

func TestRequeuedCleanupStaysChargedAndComesBack(t *testing.T) {
	withPool(t, Config{MaxResources: 2, MaxWaiters: 1}, func(t *testing.T, p fixture) {
		for _, r := range p.commit(1, "a", "b") {
			r.Drain()
		}
		waiter := p.queue(t.Context())
		stale := p.cleanup("a", nil)
		stale.Requeue()
		stale.Requeue()
		stale.Done()
		p.cleanup("b", nil)
		retry := p.cleanup("a", nil)
		p.wantCounts(Counts{Retiring: 2, Waiting: 1})
		retry.Done()
		retry.Done()
		retry.Requeue()
		wantErr(t, (<-waiter).err, nil)
		p.cleanupLoop(t.Context())
		p.wantCounts(Counts{Building: 1, Retiring: 1})
	})
}

func TestCleanupLoopsOutlastACleanupHeldElsewhere(t *testing.T) {
	for _, end := range []func(*Cleanup[string]){(*Cleanup[string]).Done, (*Cleanup[string]).Requeue} {
		withPool(t, Config{MaxResources: 1}, func(t *testing.T, p fixture) {
			p.commit(1, "a")
			p.Close()
			held := p.cleanup("a", nil)
			first, second := p.cleanupLoop(t.Context()), p.cleanupLoop(t.Context())
			wantPending(t, first)
			wantPending(t, second)
			end(held)
			wantErr(t, <-first, ErrClosed)
			wantErr(t, <-second, ErrClosed)
		})
	}
}

func TestCleanupLoopEndsWhenAnEmptyPoolCloses(t *testing.T) {
	withPool(t, Config{MaxResources: 1}, func(t *testing.T, p fixture) {
		loop := p.cleanupLoop(t.Context())
		p.Close()
		wantErr(t, <-loop, ErrClosed)
	})
}

func TestCleanupLoopOutlastsTheLastConstruction(t *testing.T) {
	withPool(t, Config{MaxResources: 1}, func(t *testing.T, p fixture) {
		c, loop := p.construction(), p.cleanupLoop(t.Context())
		p.Close()
		wantPending(t, loop)
		c.Abort()
		wantErr(t, <-loop, ErrClosed)
	})
}

func TestCleanupLoopEndsWithItsContext(t *testing.T) {
	withPool(t, Config{MaxResources: 1}, func(t *testing.T, p fixture) {
		ctx, cancel := context.WithCancel(t.Context())
		loop := p.cleanupLoop(ctx)
		cancel()
		wantErr(t, <-loop, context.Canceled)
	})
}

// A sleepCounter counts the selects that wait on it.
type sleepCounter struct {
	context.Context
	sleeps atomic.Int32
}

func (c *sleepCounter) Done() <-chan struct{} {
	c.sleeps.Add(1)
	return c.Context.Done()
}

func TestOrdinaryUseDoesNotWakeCleanup(t *testing.T) {
	withPool(t, Config{MaxResources: 1, MaxWaiters: 1}, func(t *testing.T, p fixture) {
		ctx := &sleepCounter{Context: t.Context()}
		p.cleanupLoop(ctx)
		wakes := func() int32 {
			synctest.Wait()
			return ctx.sleeps.Load() - 1
		}

		r := p.commit(1, "a")[0]
		use := p.active("a")
		waiter := p.queue(t.Context())
		use.Release()
		r.SetCredit(0)
		wantErr(t, (<-waiter).use.Activate(), ErrRejected)
		r.SetCredit(Unlimited)
		p.reserved("a").Release()
		if n := wakes(); n != 0 {
			t.Fatalf("ordinary use woke cleanup %d times", n)
		}
		r.Drain()
		if n := wakes(); n != 1 {
			t.Fatalf("a retirement woke cleanup %d times, want 1", n)
		}
	})
}
