package exchange

import (
	"sync"
	"time"

	"github.com/silkpool/silkpool/internal/call"
	"github.com/silkpool/silkpool/internal/httperr"
	"github.com/silkpool/silkpool/internal/socket"
)

// stallLooks is how often in one StallTimeout the kernel is asked about movement.
const stallLooks = 8

// activity is a set of things that an exchange is doing.
type activity uint8

const (
	reading   activity = 1 << iota // in a read of the connection
	writing                        // in a write to it
	uploading                      // part of the request is unwritten
	headed                         // the response's head has passed
)

// waitsOnPeer reports whether only the peer can move the exchange on. That is
// not so while the caller is not reading, nor while the upload waits for the
// caller's body. The wait for the head has a timeout of its own.
func (a activity) waitsOnPeer() bool {
	return a&reading != 0 && (a&writing != 0 || a&(uploading|headed) == headed)
}

// stall enforces StallTimeout. A nil *stall does nothing.
type stall struct {
	call  *call.Call
	sock  *socket.Conn
	limit time.Duration

	mu       sync.Mutex
	doing    activity
	since    time.Time // the last movement, or the beginning of this wait
	progress socket.Progress
	armed    bool
}

func (x *Exchange) watchStall() *stall {
	if x.stall == nil && x.opts.StallTimeout > 0 {
		x.stall = &stall{call: x.call, sock: x.sock, limit: x.opts.StallTimeout}
	}
	return x.stall
}

func (s *stall) set(what activity, on bool) {
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.doing &^= what; on {
		s.doing |= what
	}
	if !s.doing.waitsOnPeer() {
		return
	}
	s.since, s.progress.Passed = time.Now(), s.sock.Passed()
	if !s.armed {
		s.armed = true
		s.call.Arm(call.StallAlarm, s.limit/stallLooks, s.look)
	}
}

func (s *stall) look() {
	if cause := s.judge(s.sock.Progress()); cause != nil {
		s.call.Abort(call.Timeout, cause)
	}
}

func (s *stall) judge(progress socket.Progress) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.armed = s.doing.waitsOnPeer(); !s.armed {
		return nil
	}
	if progress != s.progress {
		s.progress, s.since = progress, time.Now()
	}
	switch left := s.limit - time.Since(s.since); {
	case left > 0:
		s.call.Arm(call.StallAlarm, min(left, s.limit/stallLooks), s.look)
		return nil
	case s.doing&writing != 0:
		return httperr.ErrWriteStalled
	}
	return httperr.ErrReadStalled
}
