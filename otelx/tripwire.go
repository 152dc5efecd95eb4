package otelx

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// tripwire ends a call whose body is dropped. Only that body points to it, so the
// two are collected together. Tripwires are recycled with their cleanup attached,
// as adding and stopping a cleanup for each response is dear.
type tripwire struct{ watched *atomic.Pointer[call] }

var tripwires = sync.Pool{New: func() any {
	wire := &tripwire{new(atomic.Pointer[call])}
	runtime.AddCleanup(wire, trip, wire.watched)
	return wire
}}

// trip must not run the user's code itself: a block here would hold up every
// cleanup of the process, among them those that free the slots of dropped bodies.
func trip(watched *atomic.Pointer[call]) {
	if c := watched.Load(); c != nil {
		goReporting(c.endDropped)
	}
}

// setTripwire returns nil in a testing/synctest bubble. A cleanup runs outside it,
// where touching a span processor's channel would be fatal.
func setTripwire(c *call) *tripwire {
	if inBubble(c.began) {
		return nil
	}
	wire := tripwires.Get().(*tripwire)
	wire.watched.Store(c)
	return wire
}

// inBubble relies on a bubble's clock having no monotonic reading for Round to strip.
func inBubble(now time.Time) bool { return now == now.Round(0) }

// recycle must be its holder's last use of w.
func (w *tripwire) recycle() {
	if w != nil {
		w.watched.Store(nil)
		tripwires.Put(w)
	}
}
