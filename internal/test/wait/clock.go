package wait

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

// WithClockStopped runs test in a testing/synctest bubble whose clock never moves.
// The test may use real sockets, and fails if it has not ended within Limit.
//
// Silkpool waits only a few milliseconds for some events, such as the return of a
// write after its response has come. On a busy machine it may give up and close the
// connection. Here no timer fires, so it always sees the event. For the same reason
// the test must not sleep, or need a timeout to pass. Socket deadlines stay real.
func WithClockStopped(t *testing.T, test func(*testing.T)) {
	t.Helper()
	testEnded, bubbleEnded := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(bubbleEnded)
		synctest.Test(t, func(t *testing.T) {
			// A bubble's clock stands still while one of its goroutines
			// waits on a channel that was made outside the bubble.
			go func() { <-testEnded }()
			t.Cleanup(func() { close(testEnded) })
			test(t)
		})
	}()
	Receive(t, bubbleEnded)
}

// Delay is for a fake that takes time, such as a slow dialer. It returns after d,
// or with ctx's error if ctx ends first. For a d of zero it starts no timer: in a
// bubble, one that is due at once can crash Go 1.26's race detector.
func Delay(ctx context.Context, d time.Duration) error {
	if d <= 0 {
		return ctx.Err()
	}
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
