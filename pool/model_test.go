package pool

import (
	"context"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestRandomOperationsAgreeWithTheReference(t *testing.T) {
	const seeds, steps = 150, 400
	reasons := map[Reason]bool{}
	var takenOver, refusedPerPartition uint64
	for seed := range uint64(seeds) {
		// The bubble lets each step wait for the goroutines of openings.
		synctest.Test(t, func(t *testing.T) {
			w := newWalk(t, seed)
			for w.step = range steps {
				w.takeStep()
				synctest.Wait()
				w.compareState()
			}
			for _, l := range w.held {
				l.Discard("discarded")
			}
			w.Close()
			for why := range w.model.totals.Closed {
				reasons[why] = true
			}
			takenOver, refusedPerPartition = takenOver+w.takenOver, refusedPerPartition+w.model.totals.RefusedPerPartition
		})
	}
	if takenOver == 0 || refusedPerPartition == 0 {
		t.Errorf("%d openings were taken over, and %d checkouts refused for their partition", takenOver, refusedPerPartition)
	}
	for _, why := range []Reason{Expired, Evicted, IdleLimit, Pruned, PoolClosed, OpenedLate, "discarded", "detached", "purged"} {
		if !reasons[why] {
			t.Errorf("no walk closed a resource as %q", why)
		}
	}
}

// walk does each operation to a pool and to the reference.
type walk struct {
	*fixture
	model  *reference
	random *rand.Rand
	seed   uint64
	step   int
	keys   []string
	held   []heldLease
	ended  []*testLease

	adoptFor  time.Duration
	takenOver uint64
}

type heldLease struct {
	*testLease
	entry *entry
}

func newWalk(t *testing.T, seed uint64) *walk {
	random := rand.New(rand.NewPCG(seed, 0))
	total := 1 + random.IntN(24)
	cfg := limits(total, 1+random.IntN(total), min(random.IntN(2*total), total))
	cfg.IdleTimeout *= time.Duration(random.IntN(4))
	cfg.MaxPerPartition = random.IntN(2) * (1 + random.IntN(min(total, 4)))
	ownLimits := map[string]int{"b": random.IntN(total + 1)}
	cfg.OriginLimit = func(origin string) int { return ownLimits[origin] }
	w := &walk{random: random, seed: seed}
	if seed%3 > 0 {
		cfg.Adopt = func(string) time.Duration { return w.adoptFor }
	}
	w.fixture = newFixture(t, cfg)
	w.concurrent = cfg.Adopt != nil
	w.model = &reference{cfg: cfg, clock: &w.clock, totals: Totals{Closed: map[Reason]uint64{}}}
	w.keys = []string{"a", "a/1", "b", "b/1", "a/2", "c/1", "b/2", "d", "e"}[:2+random.IntN(8)]
	return w
}

func agree[T any](w *walk, what string, got, want T) {
	if !reflect.DeepEqual(got, want) {
		w.t.Fatalf("seed %d, step %d, %s:\n got %#v\nwant %#v", w.seed, w.step, what, got, want)
	}
}

func (w *walk) takeStep() {
	key := w.keys[w.random.IntN(len(w.keys))]
	switch n := w.random.IntN(100); {
	case n < 22:
		w.checkOut(key)
	case n < 30:
		w.reserve(key, w.random.IntN(6))
	case n < 80 && len(w.held) > 0:
		w.useLease(w.random.IntN(len(w.held)))
	case n < 84 && len(w.ended) > 0:
		w.useEndedLease(w.ended[w.random.IntN(len(w.ended))])
	case n < 88 && len(w.model.abandoned()) > 0:
		w.finishAbandoned()
	case n < 97:
		w.moveClock()
	default:
		w.maintain()
	}
}

func (w *walk) checkOut(key string) {
	lease, err := w.Checkout(w.t.Context(), key)
	e, idleFor, wantErr := w.model.checkout(key)
	agree(w, "Checkout", err, wantErr)
	if err == nil {
		agree(w, "lease", fmt.Sprint(lease.Resource, lease.Reused, lease.IdleFor), fmt.Sprint(e.name, e.state == leased, idleFor))
		w.held = append(w.held, heldLease{&lease, e})
	}
}

func (w *walk) reserve(key string, wantIdle int) {
	lease, ok, err := w.Reserve(w.t.Context(), key, wantIdle)
	e, wantErr := w.model.reserve(key, wantIdle)
	agree(w, "Reserve", err, wantErr)
	agree(w, "reserved", ok, e != nil)
	if ok {
		w.held = append(w.held, heldLease{&lease, e})
	}
}

func (w *walk) useLease(i int) {
	l := w.held[i]
	switch n := w.random.IntN(20); {
	case n == 0:
		l.Discard("discarded")
		w.model.discard("discarded", l.entry)
	case n == 1:
		l.Detach("detached")
		w.model.detach(l.entry, "detached")
	case n == 2:
		l.PurgeOlder("purged")
		w.model.purgeOlder(l.entry, "purged")
	case n == 3:
		w.open(l, errBroken)
	case n > 14 && l.entry.state == opening:
		w.abandon(l)
	case n > 4 && l.entry.state == opening:
		w.open(l, nil)
	default:
		w.release(l, time.Duration(w.random.IntN(300))*time.Second)
	}
	if l.entry.state == idle || l.entry.abandoned > 0 || !slices.Contains(w.model.entries, l.entry) {
		w.held, w.ended = slices.Delete(w.held, i, i+1), append(w.ended, l.testLease)
	}
}

func (w *walk) open(l heldLease, outcome error) {
	name := fmt.Sprint("r", w.step)
	if l.entry.state == opening && l.entry.outcome != nil {
		w.takenOver++
		name = fmt.Sprintf("%p", l.entry)
		l.entry.outcome <- outcome
	}
	err := l.Open(w.t.Context(), func(context.Context) (string, error) { return fmt.Sprint("r", w.step), outcome })
	agree(w, "Open", err, w.model.open(l.entry, name, outcome))
}

// abandon leaves an opening that ends only when the walk says so.
func (w *walk) abandon(l heldLease) {
	e := l.entry
	if e.outcome == nil {
		e.outcome = make(chan error, 1)
	}
	gone, cancel := context.WithCancel(w.t.Context())
	cancel()
	agree(w, "Open", l.Open(gone, func(ctx context.Context) (string, error) {
		select {
		case err := <-e.outcome:
			return fmt.Sprintf("%p", e), err
		case <-ctx.Done():
			return "", errBroken
		}
	}), context.Canceled)
	w.model.abandon(e)
}

func (w *walk) finishAbandoned() {
	all := w.model.abandoned()
	e, outcome := all[w.random.IntN(len(all))], []error{nil, nil, errBroken}[w.random.IntN(3)]
	w.adoptFor = time.Duration(w.random.IntN(300)) * time.Second
	w.avoidTie(w.adoptFor)
	e.outcome <- outcome
	w.model.adopt(e, fmt.Sprintf("%p", e), outcome, w.adoptFor)
}

func (w *walk) release(l heldLease, d time.Duration) {
	w.avoidTie(d)
	agree(w, "ReleaseFor", l.ReleaseFor(d), w.model.release(l.entry, d))
}

// avoidTie keeps deadlines and the times of return apart: equal ones may be served in any order.
func (w *walk) avoidTie(d time.Duration) {
	for slices.ContainsFunc(w.model.idle(), func(e *entry) bool {
		at := w.model.deadline(d)
		return at.mono == e.expires.mono || at.wall == e.expires.wall || e.since == w.mono
	}) {
		w.advance(1)
	}
}

// useEndedLease leaves the reference alone: none of this may have an effect.
func (w *walk) useEndedLease(l *testLease) {
	agree(w, "late Release", l.Release(), "")
	agree(w, "late Open", l.Open(w.t.Context(), opens("late")), errNotReserved)
	l.PurgeOlder("late")
	l.Discard("late")
	l.Detach("late")
}

func (w *walk) moveClock() {
	d, idle := time.Duration(w.random.IntN(20))*time.Second, w.model.idle()
	switch n := w.random.IntN(10); {
	case n == 0:
		w.wall += 3 * d // the machine slept
	case n == 1:
		w.wall -= 3 * d // its clock was set back
	case n == 2 && len(idle) > 0:
		// To the very nanosecond of an expiry, or the one before.
		left := min(idle[0].expires.mono-w.mono, idle[0].expires.wall-w.wall)
		w.advance(max(left-time.Duration(w.random.IntN(2)), 0))
	default:
		w.advance(d)
	}
}

func (w *walk) maintain() {
	switch n := w.random.IntN(10); {
	case n < 2:
		// An odd amount for each step, which makes no tie either.
		key, d := w.keys[w.random.IntN(len(w.keys))], time.Duration(w.random.IntN(60))*time.Second+time.Duration(w.step+1)*time.Microsecond
		w.ShortenIdle(key, d)
		w.model.shortenIdle(key, d)
	case n < 5:
		agree(w, "Collect", w.Collect(), w.model.collect(MaxSlots))
	case n < 8:
		keep := w.random.IntN(5)
		agree(w, "Prune", w.Prune(keep), w.model.prune(Pruned, keep))
	case n == 8 || w.step < 250:
		w.Flush()
		w.model.flush()
	default:
		agree(w, "Close", w.Close(), nil)
		w.model.cancel(w.model.abandoned()...)
		w.model.prune(PoolClosed, 0)
		w.model.closed = true
	}
}

func (w *walk) compareState() {
	agree(w, "closed", w.takeLog(), w.model.log)
	w.model.log = nil
	stats := w.Stats()
	slices.SortFunc(stats.Origins, func(a, b OriginStats[string]) int { return strings.Compare(a.Origin, b.Origin) })
	agree(w, "Stats", stats, w.model.stats())
	agree(w, "Counts", w.Counts(), stats.Counts)
	agree(w, "Leased", w.Leased(), w.model.leased())
	for _, limit := range []Limit{LimitTotal, LimitPerOrigin, LimitPerPartition} {
		key := w.keys[w.step%len(w.keys)]
		agree(w, "Oldest", fmt.Sprint(w.Oldest(key, limit)), fmt.Sprint(w.model.oldest(key, limit)))
	}
	agree(w, "live", int(w.table.live), len(w.model.where(func(e *entry) bool { return e.state != opening || e.outcome != nil })))
	agree(w, "Done", w.isDone(), w.model.closed && len(w.model.entries) == 0)
}
