package multiplex

import (
	"strings"
	"testing"
)

func TestNewNamesTheInvalidField(t *testing.T) {
	for want, config := range map[string]Config{
		"MaxResources is 0":  {},
		"MaxResources is -1": {MaxResources: -1},
		"MaxBuilding is -1":  {MaxResources: 1, MaxBuilding: -1},
		"MaxBuilding is 2":   {MaxResources: 1, MaxBuilding: 2},
		"MaxWaiters is -1":   {MaxResources: 1, MaxWaiters: -1},
	} {
		if _, err := New[int](config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("New(%+v) gave %v, want %q", config, err, want)
		}
	}
}

func TestPruneKeepsTheOldestAndThoseInUse(t *testing.T) {
	withPool(t, Config{MaxResources: 4}, func(t *testing.T, p fixture) {
		p.commit(1, "a", "b", "c", "d")
		unwanted := []*Use[string]{p.active("a"), p.active("b"), p.active("c")}
		p.reserved("d")
		for _, use := range unwanted {
			use.Release()
		}
		for _, step := range []struct{ keep, retired int }{{4, 0}, {2, 2}, {2, 0}, {0, 1}, {-1, 0}} {
			if got := p.Prune(step.keep); got != step.retired {
				t.Fatalf("Prune(%d) = %d, want %d", step.keep, got, step.retired)
			}
		}
		p.wantCounts(Counts{Live: 1, Retiring: 3, Reserved: 1})
		for _, name := range []string{"c", "b", "a"} {
			p.cleanup(name, nil)
		}
	})
}

func TestCloseFailsWaitersAndLetsActiveUsesFinish(t *testing.T) {
	withPool(t, Config{MaxResources: 1, MaxWaiters: 1}, func(t *testing.T, p fixture) {
		p.commit(2, "a")
		active, reserved := p.active("a"), p.reserved("a")
		waiter, loop := p.queue(t.Context()), p.cleanupLoop(t.Context())
		p.Close()
		p.Close()
		wantErr(t, (<-waiter).err, ErrClosed)
		p.wantRefusal(ErrClosed)
		wantErr(t, reserved.Activate(), ErrRejected)
		p.wantCounts(Counts{Live: 1, Active: 1, Closed: true})
		wantPending(t, loop)
		active.Release()
		wantErr(t, <-loop, ErrClosed)
		p.wantCounts(Counts{Closed: true})
	})
}

func TestCloseFailsThoseWaitingOnAConstruction(t *testing.T) {
	withPool(t, Config{MaxResources: 2, MaxWaiters: 1}, func(t *testing.T, p fixture) {
		p.construction()
		waiter := p.queue(t.Context())
		p.Close()
		wantErr(t, (<-waiter).err, ErrClosed)
		p.wantCounts(Counts{Building: 1, Closed: true})
	})
}
