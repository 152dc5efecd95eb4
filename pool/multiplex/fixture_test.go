package multiplex

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
)

// A fixture is a pool inside a synctest bubble, where a call that would block
// for ever fails the test at once.
type fixture struct {
	*Pool[string]
	t *testing.T
}

func withPool(t *testing.T, config Config, test func(*testing.T, fixture)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		p, err := New[string](config)
		if err != nil {
			t.Fatal(err)
		}
		test(t, fixture{p, t})
	})
}

func (f fixture) construction() *Construction[string] {
	f.t.Helper()
	use, c, err := f.Reserve(f.t.Context())
	if use != nil || c == nil || err != nil {
		f.t.Fatalf("Reserve = %v, %v, %v; want a construction", use, c, err)
	}
	return c
}

// commit registers one resource for each name, in order.
func (f fixture) commit(capacity int, names ...string) []*Resource[string] {
	f.t.Helper()
	var resources []*Resource[string]
	for _, name := range names {
		resources = append(resources, f.construction().Commit(name, 0, Unlimited))
	}
	for _, r := range resources {
		r.SetCapacity(capacity)
	}
	return resources
}

func (f fixture) reserved(name string) *Use[string] {
	f.t.Helper()
	use, c, err := f.Reserve(f.t.Context())
	if use == nil || c != nil || err != nil {
		f.t.Fatalf("Reserve = %v, %v, %v; want a use", use, c, err)
	}
	if got := use.Resource().Value(); got != name {
		f.t.Fatalf("reserved %q, want %q", got, name)
	}
	return use
}

func (f fixture) active(name string) *Use[string] {
	f.t.Helper()
	use := f.reserved(name)
	wantErr(f.t, use.Activate(), nil)
	return use
}

func (f fixture) wantRefusal(want error) {
	f.t.Helper()
	_, _, err := f.Reserve(f.t.Context())
	wantErr(f.t, err, want)
}

// queue returns once a new caller is waiting in Reserve.
func (f fixture) queue(ctx context.Context) <-chan grant[string] {
	f.t.Helper()
	answer := make(chan grant[string], 1)
	go func() {
		use, c, err := f.Reserve(ctx)
		answer <- grant[string]{use, c, err}
	}()
	wantPending(f.t, answer)
	return answer
}

func (f fixture) cleanup(name string, abandoned *Use[string]) *Cleanup[string] {
	f.t.Helper()
	c, err := f.NextCleanup(f.t.Context())
	wantErr(f.t, err, nil)
	if got := c.Resource().Value(); got != name || c.Abandoned() != abandoned {
		f.t.Fatalf("cleanup of %q and use %p, want %q and %p", got, c.Abandoned(), name, abandoned)
	}
	return c
}

// cleanupLoop acknowledges everything, and sends the error that ends it.
func (f fixture) cleanupLoop(ctx context.Context) <-chan error {
	ended := make(chan error, 1)
	go func() {
		for {
			c, err := f.NextCleanup(ctx)
			if err != nil {
				ended <- err
				return
			}
			c.Done()
		}
	}()
	synctest.Wait()
	return ended
}

func (f fixture) wantCounts(want Counts) {
	f.t.Helper()
	synctest.Wait()
	if got := f.Counts(); got != want {
		f.t.Fatalf("counts\n got %+v\nwant %+v", got, want)
	}
}

func wantPending[T any](t *testing.T, results <-chan T) {
	t.Helper()
	synctest.Wait()
	if len(results) > 0 {
		t.Fatalf("call returned %+v, want it still waiting", <-results)
	}
}

func wantErr(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("error is %v, want %v", got, want)
	}
}

// race runs the functions together, in an order of starting that turns with round.
func race(round int, racers ...func()) {
	start := make(chan struct{})
	for i := range racers {
		go func() {
			<-start
			racers[(i+round)%len(racers)]()
		}()
	}
	synctest.Wait()
	close(start)
	synctest.Wait()
}
