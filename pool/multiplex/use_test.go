package multiplex

import "testing"

func TestUseActivatesOnceAndEndsOnce(t *testing.T) {
	withPool(t, Config{MaxResources: 1}, func(t *testing.T, p fixture) {
		p.construction().Commit("a", 1, 2)
		use := p.active("a")
		wantErr(t, use.Activate(), nil)
		use.Release()
		p.active("a")
		use.Release()
		use.Abandon()
		wantErr(t, use.Activate(), ErrRejected)
		p.wantCounts(Counts{Live: 1, Active: 1})
	})
}

func TestAbandonedUseStaysChargedUntilAcknowledged(t *testing.T) {
	withPool(t, Config{MaxResources: 1, MaxWaiters: 1}, func(t *testing.T, p fixture) {
		p.commit(1, "a")
		use := p.active("a")
		waiter := p.queue(t.Context())
		use.Abandon()
		use.Release()
		p.cleanup("a", use).Requeue()
		c := p.cleanup("a", use)
		p.wantCounts(Counts{Live: 1, Abandoned: 1, Waiting: 1})
		c.Done()
		wantErr(t, (<-waiter).use.Activate(), nil)
	})
}

func TestAbandonedUseHoldsBackRetirement(t *testing.T) {
	withPool(t, Config{MaxResources: 1}, func(t *testing.T, p fixture) {
		p.commit(1, "a")
		use := p.active("a")
		use.Abandon()
		p.Close()
		p.wantCounts(Counts{Live: 1, Abandoned: 1, Closed: true})
		p.cleanup("a", use).Done()
		p.cleanup("a", nil)
	})
}

func TestAbandonedReservationNeedsNoCleanup(t *testing.T) {
	withPool(t, Config{MaxResources: 1}, func(t *testing.T, p fixture) {
		p.commit(1, "a")
		p.reserved("a").Abandon()
		p.wantCounts(Counts{Live: 1})
	})
}
