package socket

import (
	"time"

	"github.com/silkpool/silkpool/internal/task"
)

// closeLimit is how long a wrapper's Close may take before it counts as done.
// Otherwise a Close that never returns would cost the pool a connection for good.
const closeLimit = time.Second

// Close ends a connection that is between exchanges, or that CloseNow has begun to
// close. It sends close_notify to the origin, and then to a proxy that carries its
// tunnel. It waits for a wrapper's Close for at most limit, and not beyond
// closeLimit, and reports whether that Close has returned.
func (s *Conn) Close(limit time.Duration) (done bool, err error) {
	began := time.Now()
	if s.isTLS() && !s.closed.Load() {
		task.Await(task.Start(s.sendCloseNotify).Done(), nil, task.ShortWait) // it blocks if the peer does not read
	}
	err = s.closeBase()
	if !s.wrapped {
		return true, err
	}
	if s.closing.Running() {
		task.Await(s.closing.Done(), nil, min(limit-time.Since(began), closeLimit-time.Since(s.closeBegan)))
	}
	return !s.closing.Running(), task.AsError(s.closing.Err())
}

func (s *Conn) sendCloseNotify() error {
	for _, session := range s.sessions {
		session.CloseWrite() // the peer may well be gone; only the error of closeBase counts
	}
	return nil
}

// CloseNow closes the connection without a close_notify, which wakes a Read. It does
// not wait for a wrapper's Close.
func (s *Conn) CloseNow() { s.closeBase() }

// closeBase is the one place where an established connection is closed.
func (s *Conn) closeBase() error {
	s.closeMu.Lock()
	defer s.closeMu.Unlock()
	if s.baseClosed {
		return nil
	}
	s.baseClosed = true
	s.markClosed()
	if s.idleTimer != nil {
		s.idleTimer.Stop()
	}
	if !s.wrapped {
		return s.base.Close()
	}
	s.closeBegan = time.Now()
	s.closing = task.Start(s.base.Close)
	close(s.closeBegun)
	s.background.wakeReader()
	return nil
}

func (s *Conn) markClosed() {
	s.closed.Store(true)
	if s.wire != nil {
		s.wire.closed.Store(true)
	}
}
