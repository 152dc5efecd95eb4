package task

import (
	"testing"
	"time"
)

// Go 1.26's race detector can crash if two goroutines of a testing/synctest bubble
// start timers that are already due.
func TestAwaitStartsNoTimerWithoutTimeToWait(t *testing.T) {
	open := make(chan struct{})
	for _, limit := range []time.Duration{-time.Second, 0, time.Nanosecond} {
		allocs := testing.AllocsPerRun(100, func() {
			if Await(open, nil, limit) || !Await(ClosedChan, nil, limit) {
				t.Fatalf("limit %v: Await does not report whether the channel is closed", limit)
			}
		})
		if allocs > 0 {
			t.Errorf("limit %v: %v allocations, want none", limit, allocs)
		}
	}
}
