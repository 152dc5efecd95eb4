package socket

import (
	"time"

	"github.com/silkpool/silkpool/internal/task"
)

const (
	// goodbyeWait bounds the write of a TLS close_notify. Left alone, crypto/tls
	// would wait 5 s on a peer that does not read.
	goodbyeWait = 20 * time.Millisecond
	// closeWait is how long a foreign Close may hold up somebody in a hurry.
	closeWait = 8 * time.Millisecond
	// closeLimit is how long one may take before it counts as done. Without that,
	// a Close that never returns would cost the pool a connection for good.
	closeLimit = time.Second
)

// Close ends a connection that is between exchanges, telling TLS peers first: the
// origin, and then a proxy that carries its tunnel. It waits for a foreign Close
// to return, but only briefly once hurry is closed, and reports whether it has.
func (s *Conn) Close(hurry <-chan struct{}) (done bool, err error) {
	if s.isTLS() && !s.closed.Load() {
		goodbye := task.Start(func() error {
			for _, session := range s.sessions {
				session.CloseWrite() // the peer may well be gone; only the close below counts
			}
			return nil
		})
		task.Await(goodbye.Done(), nil, goodbyeWait)
	}
	if err := s.Abort(); s.kernel {
		return true, err
	}
	if s.closing.Running() && !task.Await(s.closing.Done(), hurry, closeLimit) {
		task.Await(s.closing.Done(), nil, closeWait)
	}
	return !s.closing.Running(), s.closing.Err()
}

// Abort closes the underlying connection, once, which wakes a Read. It only
// begins a foreign Close.
func (s *Conn) Abort() error {
	s.closeMu.Lock()
	defer s.closeMu.Unlock()
	switch {
	case s.closed.Swap(true):
	case s.kernel:
		return s.base.Close()
	default:
		s.closing = task.Start(s.base.Close)
		close(s.dead)
	}
	return nil
}
