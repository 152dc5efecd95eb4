package multiplex

import (
	"context"
	"errors"
	"testing"
	"time"
)

func TestCapacityFillsInRegistrationOrderBeforeBuilding(t *testing.T) {
	withPool(t, Config{MaxResources: 3}, func(t *testing.T, p fixture) {
		p.commit(2, "a", "b")
		first, _, third, _ := p.active("a"), p.active("a"), p.active("b"), p.active("b")
		third.Release()
		first.Release()
		p.reserved("a")
		p.reserved("b")
		p.construction()
	})
}

func TestWaitersAreServedInFIFOOrder(t *testing.T) {
	withPool(t, Config{MaxResources: 1, MaxWaiters: 8}, func(t *testing.T, p fixture) {
		p.commit(1, "a")
		use := p.active("a")
		var waiters []<-chan grant[string]
		for range 8 {
			waiters = append(waiters, p.queue(t.Context()))
		}
		for i, waiter := range waiters {
			use.Release()
			use = (<-waiter).use
			p.wantCounts(Counts{Live: 1, Reserved: 1, Waiting: 7 - i})
		}
	})
}

func TestNewcomerCannotBypassAWaiter(t *testing.T) {
	withPool(t, Config{MaxResources: 1, MaxWaiters: 1}, func(t *testing.T, p fixture) {
		p.commit(1, "a")
		use := p.active("a")
		waiter := p.queue(t.Context())
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		use.Release()
		_, _, err := p.Reserve(ctx) // before the waiter has had time to wake
		wantErr(t, err, context.DeadlineExceeded)
		wantErr(t, (<-waiter).use.Activate(), nil)
	})
}

func TestWaitersAreBounded(t *testing.T) {
	for _, bound := range []int{0, 2} {
		withPool(t, Config{MaxResources: 1, MaxWaiters: bound}, func(t *testing.T, p fixture) {
			p.construction()
			for range bound {
				p.queue(t.Context())
			}
			p.wantRefusal(ErrFull)
			p.wantCounts(Counts{Building: 1, Waiting: bound})
		})
	}
}

func TestEndedContextReservesNothing(t *testing.T) {
	withPool(t, Config{MaxResources: 1}, func(t *testing.T, p fixture) {
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		_, _, err := p.Reserve(ctx)
		wantErr(t, err, context.Canceled)
		p.wantCounts(Counts{})
	})
}

func TestCancelledWaiterLeavesTheQueue(t *testing.T) {
	withPool(t, Config{MaxResources: 1, MaxWaiters: 3}, func(t *testing.T, p fixture) {
		r := p.commit(0, "a")[0]
		ctx, cancel := context.WithCancelCause(t.Context())
		first, middle, last := p.queue(t.Context()), p.queue(ctx), p.queue(t.Context())
		cause := errors.New("no longer needed")
		cancel(cause)
		wantErr(t, (<-middle).err, cause)
		replacement := p.queue(t.Context())
		r.SetCapacity(2)
		wantErr(t, (<-first).use.Activate(), nil)
		wantErr(t, (<-last).use.Activate(), nil)
		wantPending(t, replacement)
	})
}

// A lateContext runs a function between its cancellation and the caller's waking.
type lateContext struct {
	context.Context
	meanwhile func()
}

func (c lateContext) Done() <-chan struct{} {
	<-c.Context.Done()
	c.meanwhile()
	return c.Context.Done()
}

func TestCancelledWaiterPassesOnALateGrant(t *testing.T) {
	for name, makeRoom := range map[string]func(*Construction[string]){
		"use":          func(c *Construction[string]) { c.Commit("a", 1, Unlimited) },
		"construction": (*Construction[string]).Abort,
	} {
		t.Run(name, func(t *testing.T) {
			// The grant and the cancellation are both ready, and either may win.
			for range 32 {
				withPool(t, Config{MaxResources: 1, MaxWaiters: 2}, func(t *testing.T, p fixture) {
					c := p.construction()
					ctx, cancel := context.WithCancel(t.Context())
					first := p.queue(lateContext{ctx, func() { makeRoom(c) }})
					second := p.queue(t.Context())
					cancel()
					if g := <-first; g.err == nil {
						g.undo()
					}
					wantErr(t, (<-second).err, nil)
					if n := p.Counts(); n.Reserved+n.Building != 1 {
						t.Fatalf("counts %+v, want only the second waiter's grant", n)
					}
				})
			}
		})
	}
}
