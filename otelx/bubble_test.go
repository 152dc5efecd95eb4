package otelx_test

import (
	"testing"
	"testing/synctest"

	"github.com/silkpool/silkpool"
	"github.com/silkpool/silkpool/internal/test/wait"
)

func TestTransportClosedInABubbleStaysUsableOutsideIt(t *testing.T) {
	server, release := serveHeld(t)
	defer close(release)
	for _, inFlight := range []bool{false, true} {
		r := newFixture(t, silkpool.Config{})
		held := r.open(server.URL)
		if !inFlight {
			held.Body.Close()
		}
		for range 2 {
			synctest.Test(t, func(*testing.T) { r.Close() })
		}
		held.Body.Close()
		same(t, "Shutdown", r.Shutdown(wait.Context(t, wait.Limit)), nil)
		r.wantOpen(attrs{}, 0, 0)
	}
}
