package socket

import (
	"crypto/tls"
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

// Askable reports whether the descriptor tells all about an idle connection.
// Then Quiet is exact, WriteIfQuiet is allowed, and idling takes no goroutine.
func (s *Conn) Askable() bool { return s.kernel && s.raw != nil }

// Idle begins a pause between exchanges, and must come before Quiet. It reports
// false if TLS already holds more data, which makes the connection only fit to be
// closed. Part of a record is left for Quiet to judge: it may be a session ticket.
func (s *Conn) Idle() bool {
	if s.isTLS && (s.floor != nil || s.kernel) && !s.tlsQuiet(0) {
		return false
	}
	if !s.Askable() {
		s.park()
	}
	return true
}

// Quiet reports whether the connection is still open and has received nothing
// since Idle. If not, it is only fit to be closed.
func (s *Conn) Quiet() bool {
	if !s.Askable() {
		return s.parkedQuiet() && !s.midRecord()
	}
	for range recordTries {
		if s.socketQuiet() {
			return !s.midRecord()
		}
		// Session tickets and key updates look like data until TLS has read them.
		if !s.isTLS || !s.tlsQuiet(1) {
			break
		}
	}
	return false
}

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
	return n == 0 && errors.Is(err, os.ErrDeadlineExceeded) && s.outer.(*tls.Conn).Handshake() == nil
}

func (s *Conn) midRecord() bool {
	return slices.ContainsFunc(s.taps, func(t *tap) bool { return t.midRecord.Load() })
}
