//go:build linux

// Package idlerace_test tests Receipt.Unprocessed and the learned idle limit
// over a wire with a real round trip.
package idlerace_test

import (
	"flag"
	"os"
	"testing"
	"time"

	"github.com/silkpool/silkpool/internal/test/slowwire"
)

const (
	roundTrip = 20 * time.Millisecond
	// patience bounds every wait. Only a failing test comes near it.
	patience = 30 * time.Second
)

func TestMain(m *testing.M) {
	// Debian keeps servers off an ordinary user's PATH.
	os.Setenv("PATH", os.Getenv("PATH")+string(os.PathListSeparator)+"/usr/sbin")
	// These tests wait on the wire, so many more can run than there are CPUs.
	flag.Set("test.parallel", "16")
	slowwire.RunTests(m)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// await reports whether the event came, and marks the test as failed if not. It
// does not call Fatal, so that a trace hook can use it.
func await(t *testing.T, event <-chan struct{}, what string) bool {
	t.Helper()
	select {
	case <-event:
		return true
	case <-time.After(patience):
		t.Errorf("gave up waiting for %s", what)
		return false
	}
}

func parallel(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		test(t)
	})
}

// eventually fails unless one of several tries succeeds. It is for results that
// need a packet to arrive in time, so a try does not count if the machine delayed
// it. Whatever must hold every time, try checks by itself.
func eventually(t *testing.T, want string, try func() bool) {
	t.Helper()
	const tries = 8
	giveUp := time.Now().Add(2 * patience)
	for counted := 0; counted < tries && !t.Failed(); {
		var ok bool
		delayed := wasDelayed(func() { ok = try() })
		if ok {
			return
		}
		if !delayed || time.Now().After(giveUp) {
			counted++
		}
	}
	t.Errorf("never got %s", want)
}

// wasDelayed runs f, and reports whether a timer fired much too late meanwhile.
func wasDelayed(f func()) (delayed bool) {
	const interval, tolerance = 5 * time.Millisecond, roundTrip / 2
	done, result := make(chan struct{}), make(chan bool)
	go func() {
		var longest time.Duration
		for running := true; running; {
			start := time.Now()
			select {
			case <-time.After(interval):
			case <-done:
				running = false
			}
			longest = max(longest, time.Since(start))
		}
		result <- longest > interval+tolerance
	}()
	defer func() { // f may call Fatal
		close(done)
		delayed = <-result
	}()
	f()
	return
}
