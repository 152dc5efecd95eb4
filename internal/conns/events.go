package conns

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/silkpool/silkpool/internal/observe"
)

// events keeps what the observers must be told until the slots concerned are free.
// Observers run the caller's code, which may panic, block or use the Transport.
type events struct {
	subscribed atomic.Pointer[[]observe.Observer] // replaced, never changed
	waiting    atomic.Bool                        // saves taking mu while the queue is empty

	mu    sync.Mutex
	queue []func(observe.Observer)
}

// Subscribe adds an observer for the rest of the Set's life.
func (s *Set) Subscribe(o observe.Observer) {
	s.events.mu.Lock()
	defer s.events.mu.Unlock()
	s.events.subscribed.Store(new(append(slices.Clone(s.events.observers()), o)))
}

func (e *events) wanted() bool { return e.subscribed.Load() != nil }

func (e *events) observers() []observe.Observer {
	if list := e.subscribed.Load(); list != nil {
		return *list
	}
	return nil
}

func (e *events) add(event func(observe.Observer)) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.queue = append(e.queue, event)
	e.waiting.Store(true)
}

// FlushEvents passes all events so far to the observers. Its caller must hold no lock.
func (s *Set) FlushEvents() {
	e := &s.events
	if !e.waiting.Load() {
		return
	}
	e.mu.Lock()
	queue := e.queue
	e.queue = nil
	e.waiting.Store(false)
	e.mu.Unlock()
	for _, event := range queue {
		for _, o := range e.observers() {
			event(o)
		}
	}
}
