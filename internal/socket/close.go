package socket

import (
	"time"

	"github.com/silkpool/silkpool/internal/aside"
)

const (
	// goodbyeWait bounds the write of a TLS close_notify. Left alone, crypto/tls
	// would wait 5 s on a peer that does not read.
	goodbyeWait = 20 * time.Millisecond
	// closeWait is how long a foreign Close may hold up somebody in a hurry.
	closeWait = 8 * time.Millisecond
)

// Close ends a connection that is between exchanges, telling TLS peers first: the
// origin, and then a proxy that carries its tunnel.
func (s *Conn) Close(hurry <-chan struct{}) error {
	if s.isTLS() && !s.closed.Load() {
		goodbye := aside.Enter(func() error {
			for _, session := range s.sessions {
				session.CloseWrite() // the peer may well be gone; only the close below counts
			}
			return nil
		})
		aside.Await(goodbye.Done(), nil, goodbyeWait)
	}
	return s.Abort(hurry)
}

// Abort closes the underlying connection, once, which wakes a Read. It waits for
// a foreign Close to return, but only briefly once hurry is closed.
func (s *Conn) Abort(hurry <-chan struct{}) error {
	if s.kernel {
		if s.closed.Swap(true) {
			return nil
		}
		return s.base.Close()
	}
	closing := s.startClosing()
	if closing.Running() && !s.gaveUp.Load() {
		select {
		case <-closing.Done():
		case <-hurry:
			s.gaveUp.Store(!aside.Await(closing.Done(), nil, closeWait))
		}
	}
	return closing.Err()
}

func (s *Conn) startClosing() *aside.Task {
	s.closeMu.Lock()
	defer s.closeMu.Unlock()
	if !s.closed.Swap(true) {
		s.closing = aside.Enter(s.base.Close)
		close(s.dead)
	}
	return s.closing
}
