package otelx

import (
	"sync"
	"sync/atomic"

	"github.com/silkpool/silkpool/internal/task"
)

// dropWatcher ends a call whose response body is dropped. Only that body points to
// it, so the two are garbage collected together. Watchers are reused with their
// cleanup attached: a new cleanup for each response adds 3 to 4% to an API call.
type dropWatcher struct{ call *atomic.Pointer[call] }

var dropWatchers = sync.Pool{New: func() any {
	w := &dropWatcher{new(atomic.Pointer[call])}
	task.OnDrop(w, endIfWatched, w.call)
	return w
}}

func endIfWatched(watched *atomic.Pointer[call]) {
	if c := watched.Load(); c != nil {
		c.endDropped()
	}
}

// watchForDrop returns nil in a testing/synctest bubble. A cleanup runs outside every
// bubble, where touching a span processor's channel would be fatal.
func watchForDrop(c *call) *dropWatcher {
	if task.InBubble() {
		return nil
	}
	w := dropWatchers.Get().(*dropWatcher)
	w.call.Store(c)
	return w
}

// stop gives w to another response, so the caller must not keep a pointer to it.
func (w *dropWatcher) stop() {
	if w != nil {
		w.call.Store(nil)
		dropWatchers.Put(w)
	}
}
