//go:build linux

// Package idlerace_test holds Receipt.Unprocessed and the learned idle limit to
// their promises, over a wire with a real round trip.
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

func await[T any](t *testing.T, event <-chan T, what string) (value T) {
	t.Helper()
	select {
	case value = <-event:
	case <-time.After(patience):
		t.Fatalf("gave up waiting for %s", what)
	}
	return value
}

func parallel(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		test(t)
	})
}

// eventually fails unless one of several tries succeeds. It is for results that
// rest on a packet arriving in time, which a busy machine can prevent. Whatever
// must hold every time, try checks by itself.
func eventually(t *testing.T, want string, try func() bool) {
	t.Helper()
	const tries = 8
	for range tries {
		if try() {
			return
		}
	}
	t.Errorf("in %d tries, never got %s", tries, want)
}
