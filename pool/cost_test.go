package pool

import (
	"context"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"
)

// fullPool returns a pool whose every slot is idle, and its keys.
func fullPool(t testing.TB, slots, origins int) (*Pool[string, string], []string) {
	cfg := testConfig{MaxTotal: slots, MaxPerOrigin: slots, MaxIdle: slots, IdleTimeout: time.Hour, Origin: originOf}
	cfg.Close = func(string, Reason) error { return nil }
	p, err := New(cfg)
	if err != nil {
		t.Fatal(err)
	}
	keys := make([]string, origins)
	for i := range keys {
		keys[i] = fmt.Sprintf("host%05d.test:443", i)
	}
	for i := range slots {
		lease, _, _ := p.Reserve(t.Context(), keys[i%origins], slots)
		if err := lease.Open(t.Context(), opens("resource")); err != nil {
			t.Fatal(err)
		}
		lease.Release()
	}
	return p, keys
}

func reuse(ctx context.Context, t testing.TB, p *Pool[string, string], key string) {
	lease, err := p.Checkout(ctx, key)
	if !lease.Reused || lease.Release() != "" {
		t.Fatalf("no reuse: %v", err)
	}
}

func TestCheckoutAndReleaseAllocateNothingForAKnownKey(t *testing.T) {
	ctx := t.Context()
	p, keys := fullPool(t, 32, 8)
	p.Prune(31)
	for name, call := range map[string]func(){
		"reuse":  func() { reuse(ctx, t, p, keys[1]) },
		"Do":     func() { p.Do(ctx, keys[1], nil, func(string) error { return nil }) },
		"Counts": func() { p.Counts() },
		"empty slot": func() {
			lease, ok, _ := p.Reserve(ctx, keys[1], 32)
			lease.Release()
			if !ok {
				t.Fatal("no slot")
			}
		},
	} {
		if allocs := testing.AllocsPerRun(200, call); allocs != 0 {
			t.Errorf("%s: %v allocations", name, allocs)
		}
	}
}

// The large pool runs twice. With the small one's keys it shows what the
// algorithms cost; with all of its own it adds the cache misses.
func BenchmarkCheckoutAndRelease(b *testing.B) {
	for _, c := range []struct{ slots, origins, used int }{{32, 8, 8}, {MaxSlots, 10_000, 8}, {MaxSlots, 10_000, 10_000}} {
		b.Run(fmt.Sprintf("slots=%d/origins=%d/used=%d", c.slots, c.origins, c.used), func(b *testing.B) {
			p, keys := fullPool(b, c.slots, c.origins)
			ctx, random := context.Background(), rand.New(rand.NewPCG(1, 0))
			b.ReportAllocs()
			for b.Loop() {
				reuse(ctx, b, p, keys[random.IntN(c.used)])
			}
		})
	}
}
