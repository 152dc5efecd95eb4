package conns

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/silkpool/silkpool/internal/observe"
)

// news keeps events for the observers until the slots concerned are free.
// Observers run the caller's code, which may panic, block or call back in.
type news struct {
	observers atomic.Pointer[[]observe.Observer] // copied to be changed
	waiting   atomic.Bool                        // spares the lock while there are no events

	mu     sync.Mutex
	events []func(observe.Observer)
}

// Subscribe adds an observer for the rest of the Set's life.
func (s *Set) Subscribe(o observe.Observer) {
	s.news.mu.Lock()
	defer s.news.mu.Unlock()
	s.news.observers.Store(new(append(slices.Clone(s.news.audience()), o)))
}

func (n *news) wanted() bool { return n.observers.Load() != nil }

func (n *news) audience() []observe.Observer {
	if list := n.observers.Load(); list != nil {
		return *list
	}
	return nil
}

func (n *news) add(event func(observe.Observer)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.events = append(n.events, event)
	n.waiting.Store(true)
}

// tell passes on all events so far. The caller holds no lock, and keeps nobody waiting.
func (n *news) tell() {
	if !n.waiting.Load() {
		return
	}
	n.mu.Lock()
	events := n.events
	n.events = nil
	n.waiting.Store(false)
	n.mu.Unlock()
	for _, event := range events {
		for _, o := range n.audience() {
			event(o)
		}
	}
}
