package socket

import (
	"errors"
	"os"
	"slices"
	"time"

	"github.com/silkpool/silkpool/internal/task"
)

const (
	// recordTries bounds the reads in which TLS may digest what waits in the socket.
	recordTries = 8
	// pollInterval is the pace of looking again where the poller has no event to give.
	pollInterval = time.Millisecond
)

// canPeek reports whether the descriptor tells all about an idle connection.
// Then Check is exact, and an idle connection takes no goroutine.
func (s *Conn) canPeek() bool { return !s.wrapped && s.canAsk() }

// Idle begins a pause of at most limit between exchanges. It reports false if more
// data has been read already, which makes the connection only fit to be closed.
// Part of a TLS record is left for Check to judge: it may be a session ticket.
func (s *Conn) Idle(limit time.Duration) bool {
	if s.idled {
		return !s.broken
	}
	s.idled = true
	canProbeTLS := s.isTLS() && (s.wire != nil || !s.wrapped)
	s.broken = s.background.pending() || canProbeTLS && !s.tlsDrained && !s.tlsQuiet(0)
	if !s.broken && !s.canPeek() {
		// The parked read keeps the connection alive even if its Transport is dropped.
		s.closeUnlessClaimed(limit)
		s.background.began.Store(false)
		s.startRead(nil)
	}
	return !s.broken
}

// closeUnlessClaimed closes the connection after d, if background.idle is still set then.
func (s *Conn) closeUnlessClaimed(d time.Duration) {
	s.closeMu.Lock()
	defer s.closeMu.Unlock()
	s.background.idle.Store(true)
	switch {
	case s.closed.Load():
	case s.idleTimer == nil:
		s.idleTimer = time.AfterFunc(d, func() { s.closeIfIdle(func() { s.Close(0) }) })
	default:
		s.idleTimer.Reset(d)
	}
}

func (s *Conn) dropIdleTimer() {
	s.closeMu.Lock()
	defer s.closeMu.Unlock()
	if s.idleTimer != nil {
		s.idleTimer.Stop()
		s.idleTimer = nil
	}
}

// Check reports whether the connection may be written to: it has not been idle,
// or is still open and has received nothing since. If not, it is only fit to be closed.
func (s *Conn) Check() bool {
	s.idled = s.idled && !s.quiet()
	return !s.idled
}

func (s *Conn) quiet() bool {
	switch {
	case s.broken:
		return false
	case !s.canPeek():
		return s.background.idle.Load() && (s.canWrite() || s.renewsWriteDeadline()) && s.claimParked() && !s.midRecord()
	case s.raw.Read(noIO) != nil: // unlike Control, Read fails once the dialer's read deadline has passed
		return false
	}
	for range recordTries {
		if s.socketQuiet() {
			return s.canWrite() && !s.midRecord()
		}
		// Session tickets and key updates look like data until TLS has read them.
		if !s.isTLS() || !s.tlsQuiet(1) {
			break
		}
	}
	return false
}

// canWrite is false if a write deadline is seen to have passed. It makes no system call.
func (s *Conn) canWrite() bool { return !s.canAsk() || s.raw.Write(noIO) == nil }

// renewsWriteDeadline finds out, by an empty write, whether a wrapper sets a new
// deadline for each write. Trying with the request itself could cost that request.
func (s *Conn) renewsWriteDeadline() bool {
	emptyWrite := task.Go(func() error {
		_, err := s.base.Write(nil)
		return err
	})
	select {
	case <-emptyWrite.Done():
		return emptyWrite.Err() == nil && s.canWrite()
	case <-s.closeBegun:
		return false
	}
}

func noIO(uintptr) bool { return true }

func (s *Conn) socketQuiet() (quiet bool) {
	s.raw.Control(func(fd uintptr) { quiet = isQuiet(fd) })
	return quiet
}

// tlsQuiet reports whether TLS finds no data in its buffers and in that many
// reads of the socket, which must not block.
func (s *Conn) tlsQuiet(reads int) bool {
	if s.wire != nil {
		s.wire.pause(reads)
		defer s.wire.resume()
		return s.readsNothing()
	}
	// The session is a dialer's own. Only a deadline can stop its read. If it answers
	// a key update and that write blocks, closing the connection ends it. A shorter
	// limit would also close healthy connections on a busy machine.
	s.base.SetReadDeadline(time.Now().Add(time.Duration(reads) * pollInterval))
	defer s.base.SetReadDeadline(time.Time{})
	s.closeUnlessClaimed(task.LongWait)
	if task.InBubble() {
		defer s.dropIdleTimer() // the connection may outlive the bubble, and its timers may not
	}
	quiet := s.readsNothing()
	return s.background.idle.Swap(false) && quiet
}

func (s *Conn) readsNothing() bool {
	n, err := s.outer.Read(s.spare[:])
	// The same error comes, and sticks, if the server asked for a new handshake.
	return n == 0 && errors.Is(err, os.ErrDeadlineExceeded) && s.sessions[0].Handshake() == nil
}

func (s *Conn) midRecord() bool {
	return slices.ContainsFunc(s.counters, func(c *countingConn) bool { return c.midRecord.Load() })
}
