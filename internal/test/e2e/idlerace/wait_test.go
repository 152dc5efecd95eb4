//go:build linux

package idlerace_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/silkpool/silkpool"
)

const (
	// longTrip makes the wait for a reset stand out from a busy machine's delays.
	longTrip = 200 * time.Millisecond
	// closeArrives is how long after the write a crossing close reaches the client.
	closeArrives = longTrip / 2
	longestWait  = 2*longTrip + 50*time.Millisecond
)

// neverResets is a crossing close whose reset is lost, so that the wait runs out.
// onCross runs just before the client writes.
func neverResets(in setting, onCross func()) scenario {
	return scenario{setting: in, roundTrip: longTrip, server: server{
		crossing: []step{loseResets, hangUp, func(*peer) { onCross() }}, closes: true,
	}}
}

// timeAfterClose returns how long the request outlasted the arrival of the close.
func timeAfterClose(ctx context.Context, t *testing.T, in setting) time.Duration {
	t.Helper()
	var wrote time.Time
	_, err := neverResets(in, func() { wrote = time.Now() }).start(t).send(ctx)
	if !errors.Is(err, silkpool.ErrReusedConnClosed) {
		t.Fatalf("got %v, want ErrReusedConnClosed", err)
	}
	took := time.Since(wrote) - closeArrives
	t.Logf("returned %v after the close", took)
	return took
}

// This test runs alone: the others would slow the wire, and so raise the bound.
func TestTheWaitForTheResetIsBounded(t *testing.T) {
	inEveryProtocol(t, func(t *testing.T, in setting) {
		eventually(t, "a wait within its bound", func() bool {
			ctx, receipt := silkpool.WithReceipt(t.Context())
			took := timeAfterClose(ctx, t, in)
			if took < longTrip || receipt.Unprocessed() {
				t.Fatalf("waited %v, Unprocessed %t; want a round trip at least, and maybe", took, receipt.Unprocessed())
			}
			return took < longestWait+longTrip/2
		})
	})
}

func TestWithoutAReceiptNothingWaits(t *testing.T) {
	t.Parallel()
	inEveryProtocol(t, func(t *testing.T, in setting) {
		eventually(t, "a prompt error", func() bool { return timeAfterClose(t.Context(), t, in) < longTrip/4 })
	})
}

func TestTheWaitEndsWhenTheResetArrives(t *testing.T) {
	t.Parallel()
	eventually(t, "a proof within about a round trip", func() bool {
		s := scenario{setting: setting{plain, small, true}, server: closesFirst, roundTrip: longTrip}.start(t)
		start := time.Now()
		return s.run(t.Context()).unprocessed && time.Since(start) < longTrip*3/2
	})
}

// interruptWait calls interrupt halfway through the wait, and reports what held then.
func interruptWait(ctx context.Context, t *testing.T, in setting, interrupt func(*silkpool.Transport)) (o outcome, heldSlot, prompt bool) {
	t.Helper()
	var s *fixture
	var at time.Time
	interrupted := make(chan struct{})
	s = neverResets(in, func() {
		time.AfterFunc(closeArrives+longTrip/2, func() {
			defer close(interrupted)
			heldSlot, at = s.transport.Counts().Leased == 1, time.Now()
			interrupt(s.transport)
		})
	}).start(t)
	o = s.run(ctx)
	returned := time.Now()
	if !await(t, interrupted, "the interruption") {
		t.FailNow()
	}
	if o.notSent {
		return o, false, false // the machine delayed the write until after the interruption
	}
	if o.unprocessed {
		t.Fatalf("%v; want maybe", o)
	}
	return o, heldSlot, returned.Sub(at) < longTrip/2
}

func TestAContextThatEndsDuringTheWaitGivesItsError(t *testing.T) {
	t.Parallel()
	inEveryProtocol(t, func(t *testing.T, in setting) {
		eventually(t, "the context's cause at once, with the slot held until then", func() bool {
			cause := errors.New("the caller left")
			ctx, cancel := context.WithCancelCause(t.Context())
			defer cancel(nil)
			o, heldSlot, prompt := interruptWait(ctx, t, in, func(*silkpool.Transport) { cancel(cause) })
			return errors.Is(o.err, cause) && heldSlot && prompt
		})
	})
}

func TestShutdownCutsTheWaitShort(t *testing.T) {
	t.Parallel()
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	eventually(t, "a failure at once", func() bool {
		o, heldSlot, prompt := interruptWait(t.Context(), t, setting{plain, small, true}, func(tr *silkpool.Transport) { tr.Shutdown(ended) })
		return o.err != nil && heldSlot && prompt
	})
}
