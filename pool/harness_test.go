package pool

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
	"unsafe"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var errBroken = errors.New("broken")

// start has a monotonic reading, which a time taken in a synctest bubble lacks.
var start = time.Now()

// clock is a supplied clock whose two readings move apart on request.
type clock struct{ mono, wall time.Duration }

func (c *clock) advance(d time.Duration) { c.mono, c.wall = c.mono+d, c.wall+d }

// now reaches into time.Time, as package time cannot move one reading alone.
func (c *clock) now() time.Time {
	t := start.Add(c.wall)
	(*struct {
		wall uint64
		mono time.Duration
	})(unsafe.Pointer(&t)).mono += c.mono - c.wall
	if t.Sub(start) != c.mono || t.Round(0).Sub(start) != c.wall {
		panic("the layout of time.Time has changed")
	}
	return t
}

type (
	testConfig = Config[string, string]
	testLease  = Lease[string, string]
)

// originOf makes "a" the origin of the keys "a" and "a/proxy".
func originOf(key string) string {
	origin, _, _ := strings.Cut(key, "/")
	return origin
}

// partitionOf makes "1" the partition of the keys "a/1" and "b/1".
func partitionOf(key string) string {
	_, partition, _ := strings.Cut(key, "/")
	return partition
}

// fixture is a pool of names that records what it closes. It is for tests that
// make one call at a time, and so can see that no callback is under the lock.
//
// A test that evicts needs a synctest bubble. The pool closes on goroutines, and
// waits for them and keeps their order for only a few milliseconds.
type fixture struct {
	*Pool[string, string]
	clock
	t          *testing.T
	onClose    func(name string) error
	concurrent bool // another goroutine may hold the lock during a callback

	logMu sync.Mutex
	log   []string
}

func newFixture(t *testing.T, cfg testConfig) *fixture {
	t.Helper()
	f := &fixture{t: t, onClose: func(string) error { return nil }}
	cfg.Now = func() time.Time { f.requireUnlocked("Now"); return f.clock.now() }
	cfg.Origin = func(key string) string { f.requireUnlocked("Origin"); return originOf(key) }
	cfg.Partition = func(key string) string { f.requireUnlocked("Partition"); return partitionOf(key) }
	cfg.Accepts = func(key string) bool { f.requireUnlocked("Accepts"); return key != "rejected" }
	cfg.Close = func(name string, why Reason) error {
		f.requireUnlocked("Close")
		f.logMu.Lock()
		f.log = append(f.log, name+" "+string(why))
		f.logMu.Unlock()
		return f.onClose(name)
	}
	var err error
	if f.Pool, err = New(cfg); err != nil {
		t.Fatal(err)
	}
	return f
}

func limits(total, perOrigin, idle int) testConfig {
	return testConfig{MaxTotal: total, MaxPerOrigin: perOrigin, MaxIdle: idle, IdleTimeout: time.Minute}
}

func (f *fixture) requireUnlocked(callback string) {
	if f.Pool == nil || f.concurrent {
		return
	}
	if !f.mu.TryLock() {
		panic(callback + " was called under the lock")
	}
	f.mu.Unlock()
}

func opens[R any](resource R) func(context.Context) (R, error) {
	return func(context.Context) (R, error) { return resource, nil }
}

func (f *fixture) checkout(key string) *testLease {
	f.t.Helper()
	lease, err := f.Checkout(f.t.Context(), key)
	if err != nil {
		f.t.Fatal(err)
	}
	return &lease
}

// lease opens a new resource, whatever is idle.
func (f *fixture) lease(key, name string) *testLease {
	f.t.Helper()
	lease, _, err := f.Reserve(f.t.Context(), key, MaxSlots)
	if err == nil {
		err = lease.Open(f.t.Context(), opens(name))
	}
	if err != nil {
		f.t.Fatal(err)
	}
	return &lease
}

func (f *fixture) addIdle(key, name string) {
	f.t.Helper()
	f.lease(key, name).Release()
}

// takeLog returns what was closed since the last call, and why.
func (f *fixture) takeLog() (log []string) {
	f.logMu.Lock()
	defer f.logMu.Unlock()
	log, f.log = f.log, nil
	return log
}

func (f *fixture) wantClosed(want ...string) {
	f.t.Helper()
	if got := f.takeLog(); !slices.Equal(got, want) {
		f.t.Errorf("closed %q, want %q", got, want)
	}
}

func (f *fixture) wantCounts(opening, leased, idle int) {
	f.t.Helper()
	if c := f.Counts(); c.Opening != opening || c.Leased != leased || c.Idle != idle || c.Total != opening+leased+idle {
		f.t.Errorf("counts are %+v, want %d opening, %d leased, %d idle", c, opening, leased, idle)
	}
}

func (f *fixture) isDone() bool {
	select {
	case <-f.Done():
		return true
	default:
		return false
	}
}

func wantPanic(t *testing.T, want string, call func()) {
	t.Helper()
	defer func() {
		t.Helper()
		if got := fmt.Sprint(recover()); got != want {
			t.Errorf("panicked with %s, want %s", got, want)
		}
	}()
	call()
}
