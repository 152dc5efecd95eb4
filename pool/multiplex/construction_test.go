package multiplex

import "testing"

func TestConstructorsAndResourcesHaveSeparateLimits(t *testing.T) {
	withPool(t, Config{MaxResources: 3, MaxBuilding: 2}, func(t *testing.T, p fixture) {
		first, second := p.construction(), p.construction()
		p.wantRefusal(ErrFull)
		first.Commit("a", 0, 0)
		p.construction()
		second.Commit("b", 0, 0).Drain()
		p.wantCounts(Counts{Building: 1, Live: 1, Retiring: 1})
		p.wantRefusal(ErrFull)
	})
}

func TestCommitServesWaitersBeforeTheNextConstruction(t *testing.T) {
	withPool(t, Config{MaxResources: 3, MaxWaiters: 4}, func(t *testing.T, p fixture) {
		c, ctx := p.construction(), t.Context()
		first, second, third, fourth := p.queue(ctx), p.queue(ctx), p.queue(ctx), p.queue(ctx)
		c.Commit("a", 2, Unlimited)
		if (<-first).use == nil || (<-second).use == nil || (<-third).construction == nil {
			t.Fatal("want two uses and then a construction")
		}
		wantPending(t, fourth)
	})
}

func TestAbortPassesTheConstructionOnOnce(t *testing.T) {
	withPool(t, Config{MaxResources: 1, MaxWaiters: 1}, func(t *testing.T, p fixture) {
		failed := p.construction()
		waiter := p.queue(t.Context())
		failed.Abort()
		failed.Abort()
		next := (<-waiter).construction
		next.Commit("a", 1, Unlimited)
		next.Abort()
		p.wantCounts(Counts{Live: 1})
	})
}

func TestCommitAfterAbortPanics(t *testing.T) {
	withPool(t, Config{MaxResources: 1}, func(t *testing.T, p fixture) {
		c := p.construction()
		c.Abort()
		defer func() {
			if recover() == nil {
				t.Error("Commit did not panic")
			}
			p.wantCounts(Counts{})
		}()
		c.Commit("a", 1, Unlimited)
	})
}

func TestCommitAfterCloseGoesToRetirement(t *testing.T) {
	withPool(t, Config{MaxResources: 1}, func(t *testing.T, p fixture) {
		c := p.construction()
		p.Close()
		c.Commit("a", 1, Unlimited)
		p.wantCounts(Counts{Retiring: 1, Closed: true})
		p.cleanup("a", nil)
	})
}

func TestCommitRacingCloseRetiresOnce(t *testing.T) {
	for round := range 200 {
		withPool(t, Config{MaxResources: 1}, func(t *testing.T, p fixture) {
			c := p.construction()
			race(round, p.Close, func() { c.Commit("a", 1, Unlimited) })
			p.wantCounts(Counts{Retiring: 1, Closed: true})
			p.cleanup("a", nil).Done()
			_, err := p.NextCleanup(t.Context())
			wantErr(t, err, ErrClosed)
		})
	}
}
