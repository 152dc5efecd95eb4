package socket

import (
	"errors"
	"os"
	"time"
)

const (
	// recordWait is how long TLS gets to digest records that wait in the socket.
	recordWait = time.Millisecond
	// recordTries bounds that, as the wait can pass before the read has begun.
	recordTries = 8
)

var longAgo = time.Unix(1, 0)

// Askable reports whether the descriptor tells all about an idle connection.
// Then Quiet is exact, WriteIfQuiet is allowed, and idling takes no goroutine.
func (s *Conn) Askable() bool { return s.kernel && s.raw != nil }

// Quiet reports whether the connection is still open and has received nothing
// since Idle. If not, it is only fit to be closed.
func (s *Conn) Quiet() bool {
	if !s.Askable() {
		return s.parkedQuiet()
	}
	if !s.isTLS {
		return s.socketQuiet()
	}
	if !s.tlsQuiet(longAgo) {
		return false
	}
	// Session tickets and key updates look like data until TLS has read them.
	for range recordTries {
		if s.socketQuiet() {
			return true
		}
		if !s.tlsQuiet(time.Now().Add(recordWait)) {
			return false
		}
	}
	return false
}

func (s *Conn) socketQuiet() (quiet bool) {
	s.raw.Control(func(fd uintptr) { quiet = peek(fd) })
	return quiet
}

// tlsQuiet reports whether a TLS read finds nothing by the deadline. With one
// that has passed, it looks into the buffers of TLS alone.
func (s *Conn) tlsQuiet(deadline time.Time) bool {
	s.base.SetReadDeadline(deadline)
	n, err := s.outer.Read(s.fused.spare[:])
	s.base.SetReadDeadline(time.Time{})
	return n == 0 && errors.Is(err, os.ErrDeadlineExceeded)
}

// fusedWrite is the state of one WriteIfQuiet, kept here so that it allocates nothing.
type fusedWrite struct {
	step    func(fd uintptr) bool
	request []byte
	wrote   bool
	n       int
	err     error
	spare   [1]byte
}

// WriteIfQuiet is Quiet, then Write, then a wait until there is something to
// read, for an Askable connection. If quiet is false nothing was written.
//
// Go normally writes, reads in vain, and only then waits. Here the peek stands
// in for that vain read, so the check costs no system call.
func (s *Conn) WriteIfQuiet(p []byte) (quiet bool, n int, err error) {
	if s.isTLS && !s.tlsQuiet(longAgo) {
		return false, 0, nil
	}
	f := &s.fused
	f.request, f.wrote = p, false
	// An error here is a close or a deadline, which the next Read reports properly.
	s.raw.Read(f.step)
	f.request = nil
	switch {
	case f.wrote:
		return true, f.n, f.err
	case s.isTLS && s.Quiet():
		n, err = s.Write(p)
		return true, n, err
	}
	return false, 0, nil
}

// stepFused runs holding the descriptor's read lock, so it must not read or
// close. It returns false to be called again once the socket is readable.
func (s *Conn) stepFused(fd uintptr) (done bool) {
	f := &s.fused
	if f.wrote || !peek(fd) {
		return true
	}
	f.wrote = true
	f.n, f.err = s.outer.Write(f.request)
	return f.err != nil
}
