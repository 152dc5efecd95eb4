package socket

import (
	"sync/atomic"
	"time"

	"github.com/silkpool/silkpool/internal/task"
)

// ackMargin is added to twice the round trip, to give the time within which the
// peer's kernel answers what it has received.
const ackMargin = 50 * time.Millisecond

// request is what the connection knows of the request that it carries.
type request struct {
	began      time.Duration // by task.Clock
	firstWrite atomic.Int64  // how long after began a wrapper's first Write returned
	offset     int64         // wire.written before its first byte
	written    atomic.Int64  // above TLS, by the writes that have returned
	attempted  atomic.Bool
	writing    atomic.Bool
}

// BeginRequest notes that the next byte to be written is a request's first.
func (s *Conn) BeginRequest() {
	s.request.began = task.Clock()
	s.request.written.Store(0)
	s.request.firstWrite.Store(0)
	s.request.attempted.Store(false)
	if s.wire != nil {
		s.request.offset = s.wire.written.Load()
	}
}

// beginWrite reports whether a write may go ahead. It sets its flags first, and
// CloseUnanswered sets closed first, so one of the two always sees the other.
func (s *Conn) beginWrite() bool {
	s.request.attempted.Store(true)
	s.request.writing.Store(true)
	return !s.closed.Load()
}

func (s *Conn) endWrite(written int64) {
	total := s.request.written.Add(written)
	if s.wrapped && total == written {
		s.request.firstWrite.Store(int64(task.Clock() - s.request.began)) // it may have held the bytes back
	}
	s.request.writing.Store(false)
}

// CloseUnanswered is CloseNow for a request that has failed without a response. After an
// ordinary close the kernel would go on retransmitting that request for minutes, so
// this discards whatever the peer has not acknowledged.
//
// attempted is false if no write of the request had begun, and none can now. peerSilent
// means that the peer had time to acknowledge the request, and acknowledged none of it.
func (s *Conn) CloseUnanswered() (attempted, peerSilent bool) {
	s.markClosed()
	defer s.CloseNow()
	attempted = s.request.attempted.Load()
	if !attempted || s.raw == nil {
		return attempted, false
	}
	writing, written := s.request.writing.Load(), s.request.written.Load()
	age := task.Clock() - s.request.began - time.Duration(s.request.firstWrite.Load())
	s.raw.Control(func(fd uintptr) {
		unacked, known := unacknowledged(fd)
		peerSilent = unacked > 0 && int64(unacked) >= written && isOverdue(fd, age, writing)
		if writing || unacked > 0 || !known {
			discardOnClose(fd)
		}
	})
	return true, peerSilent
}

// Unacknowledged reports whether TCP shows bytes that the peer has yet to acknowledge.
func (s *Conn) Unacknowledged() bool {
	var unacked int
	if s.raw != nil {
		s.raw.Control(func(fd uintptr) { unacked, _ = unacknowledged(fd) })
	}
	return unacked > 0
}
