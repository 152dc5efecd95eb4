package socket

import (
	"errors"
	"os"
	"slices"
	"time"
)

const (
	// recordTries bounds the reads in which TLS may digest what waits in the socket.
	recordTries = 8
	// recordWait is how long one of them may take where there is no tap to end it.
	recordWait = time.Millisecond
)

// askable reports whether the descriptor tells all about an idle connection.
// Then Check is exact, and idling takes no goroutine.
func (s *Conn) askable() bool { return s.kernel && s.raw != nil }

// Idle begins a pause between exchanges. It reports false if TLS already holds
// more data, which makes the connection only fit to be closed. Part of a record
// is left for Check to judge: it may be a session ticket.
func (s *Conn) Idle() bool {
	if s.idled {
		return !s.spoilt
	}
	if s.idled = true; s.isTLS() && !s.spent && (s.floor != nil || s.kernel) {
		s.spoilt = !s.tlsQuiet(0)
	}
	if !s.spoilt && !s.askable() {
		s.park()
	}
	return !s.spoilt
}

// Check reports whether the connection may be written to: it has not been idle,
// or is still open and has received nothing since. If not, it is only fit to be closed.
func (s *Conn) Check() bool {
	s.idled = s.idled && !s.quiet()
	return !s.idled
}

func (s *Conn) quiet() bool {
	if !s.askable() {
		return s.soundSoFar() && s.parkedQuiet() && !s.midRecord()
	}
	// Unlike Control, Read fails once a read deadline that the dialer set has passed.
	if s.raw.Read(noIO) != nil {
		return false
	}
	for range recordTries {
		if s.socketQuiet() {
			return s.soundSoFar() && !s.midRecord()
		}
		// Session tickets and key updates look like data until TLS has read them.
		if !s.isTLS() || !s.tlsQuiet(1) {
			break
		}
	}
	return false
}

// soundSoFar finds, with no system call, a write deadline that has passed.
func (s *Conn) soundSoFar() bool { return !s.spoilt && (s.raw == nil || s.raw.Write(noIO) == nil) }

func noIO(uintptr) bool { return true }

func (s *Conn) socketQuiet() (quiet bool) {
	s.raw.Control(func(fd uintptr) { quiet = peek(fd) })
	return quiet
}

// tlsQuiet reports whether TLS finds no data in its buffers and in that many
// reads of the socket, which must not block.
func (s *Conn) tlsQuiet(reads int) bool {
	if s.floor != nil {
		s.floor.shut, s.floor.passes = true, reads
		defer func() { s.floor.shut = false }()
	} else {
		// The session is a dialer's own. Only a deadline can stop its read.
		s.base.SetReadDeadline(time.Now().Add(time.Duration(reads) * recordWait))
		defer s.base.SetReadDeadline(time.Time{})
	}
	n, err := s.outer.Read(s.spare[:])
	// The same error comes, and sticks, if the server asked for a new handshake.
	return n == 0 && errors.Is(err, os.ErrDeadlineExceeded) && s.sessions[0].Handshake() == nil
}

func (s *Conn) midRecord() bool {
	return slices.ContainsFunc(s.taps, func(t *tap) bool { return t.midRecord.Load() })
}
