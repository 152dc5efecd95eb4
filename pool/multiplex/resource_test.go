package multiplex

import "testing"

func TestLoweredCapacityRejectsOnlyWhatNoLongerFits(t *testing.T) {
	withPool(t, Config{MaxResources: 1}, func(t *testing.T, p fixture) {
		r := p.commit(3, "a")[0]
		p.active("a")
		second, third := p.reserved("a"), p.reserved("a")
		r.SetCapacity(2)
		wantErr(t, third.Activate(), nil)
		wantErr(t, second.Activate(), ErrRejected)
		r.SetCapacity(-1)
		p.wantCounts(Counts{Live: 1, Active: 2})
		p.wantRefusal(ErrFull)
	})
}

func TestCreditIsSpentByActivationAndNotReturnedByRelease(t *testing.T) {
	withPool(t, Config{MaxResources: 1}, func(t *testing.T, p fixture) {
		p.construction().Commit("a", Unlimited, 2)
		first, second := p.reserved("a"), p.reserved("a")
		p.wantRefusal(ErrFull)
		first.Release()
		second.Release()
		p.active("a").Release()
		p.active("a").Release()
		p.wantRefusal(ErrFull)
	})
}

func TestCreditUpdatesServeWaitersAndRejectReservations(t *testing.T) {
	withPool(t, Config{MaxResources: 1, MaxWaiters: 1}, func(t *testing.T, p fixture) {
		r := p.construction().Commit("a", 1, 0)
		waiter := p.queue(t.Context())
		r.SetCredit(1)
		use := (<-waiter).use
		r.SetCredit(0)
		wantErr(t, use.Activate(), ErrRejected)
		p.wantCounts(Counts{Live: 1})
	})
}

func TestDrainingResourceRetiresAfterItsLastUse(t *testing.T) {
	withPool(t, Config{MaxResources: 1}, func(t *testing.T, p fixture) {
		r := p.commit(3, "a")[0]
		active, reserved := p.active("a"), p.reserved("a")
		r.Drain()
		p.wantRefusal(ErrFull)
		active.Release()
		p.wantCounts(Counts{Live: 1, Reserved: 1})
		wantErr(t, reserved.Activate(), ErrRejected)
		p.wantCounts(Counts{Retiring: 1})
	})
}

func TestReleaseRacingRetirementRetiresOnce(t *testing.T) {
	for round := range 200 {
		withPool(t, Config{MaxResources: 1}, func(t *testing.T, p fixture) {
			r := p.commit(1, "a")[0]
			race(round, p.active("a").Release, r.Drain, func() { p.Prune(0) })
			p.wantCounts(Counts{Retiring: 1})
			p.cleanup("a", nil).Done()
			p.Close()
			_, err := p.NextCleanup(t.Context())
			wantErr(t, err, ErrClosed)
		})
	}
}

func TestLateReportsCannotReachAReplacement(t *testing.T) {
	withPool(t, Config{MaxResources: 1}, func(t *testing.T, p fixture) {
		old := p.commit(1, "old")[0]
		old.Drain()
		p.cleanup("old", nil).Done()
		replacement := p.commit(1, "new")[0]
		if old.ID() != 1 || replacement.ID() != 2 {
			t.Errorf("IDs are %d and %d, want 1 and 2", old.ID(), replacement.ID())
		}
		old.SetCapacity(5)
		old.SetCredit(5)
		old.Drain()
		p.active("new")
		p.wantRefusal(ErrFull)
		p.wantCounts(Counts{Live: 1, Active: 1})
	})
}
