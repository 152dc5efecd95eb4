package socket

import (
	"errors"
	"net"
	"os"
	"runtime"
	"sync/atomic"

	"github.com/silkpool/silkpool/internal/scratch"
	"github.com/silkpool/silkpool/internal/task"
)

// backgroundRead is a read on another goroutine, into a buffer of its own, so that
// the exchange can stop waiting for it. A connection has one at a time.
//
// One is also parked on an idle connection whose descriptor cannot tell all. If it
// returns while the connection is idle, it closes the connection. Otherwise it
// gets the start of the next response.
type backgroundRead struct {
	run      func()        // kept, so that a read allocates nothing
	wake     chan struct{} // gets a token at the end of each read, and when the connection is closed
	finished atomic.Bool

	// These belong to the goroutine while running is set.
	buf  []byte // nil while parked, so that an idle connection holds no buffer
	data []byte // what has been read and not yet taken
	err  error  // follows data

	running  bool
	lastSize int
	wasFull  bool // the last read suggests that more is waiting

	idle        atomic.Bool // whoever clears it, a checkout or a close, has the connection
	began       atomic.Bool // the parked read's goroutine has started
	oneByteOnly atomic.Bool // the parked read returns the response's first byte alone
	first       [1]byte
}

func (r *backgroundRead) pending() bool { return r.running || len(r.data) > 0 }

func (s *Conn) readInBackground(p []byte, left int64) (int, error) {
	r := &s.background
	if len(p) == 0 {
		return 0, nil
	}
	if !r.pending() {
		if s.closed.Load() {
			return 0, net.ErrClosed
		}
		s.startRead(r.bufferFor(p, left))
	}
	if r.running {
		if !s.closed.Load() {
			<-r.wake
		}
		if !r.finished.Load() {
			return 0, net.ErrClosed
		}
		r.running = false
		r.lastSize = len(r.data)
		r.wasFull = len(r.data) >= min(len(r.buf), scratch.LargeSize)*3/4
	}
	n := copy(p, r.data)
	r.data = r.data[n:]
	if len(r.data) > 0 {
		return n, nil
	}
	scratch.PutSlice(r.buf[:cap(r.buf)])
	r.buf, r.data = nil, nil
	return n, r.err
}

// bufferFor returns a large buffer only while a download is flowing. Each read
// costs two switches of goroutine, but a read that waits holds its buffer.
func (r *backgroundRead) bufferFor(p []byte, left int64) []byte {
	if r.lastSize >= scratch.Size/2 && (left > scratch.Size || left < 0 && r.wasFull) {
		return scratch.GetSlice(max(len(p), scratch.LargeSize))
	}
	size := min(len(p), scratch.Size)
	return scratch.GetSlice(size)[:size]
}

// startRead parks the read if buf is nil.
func (s *Conn) startRead(buf []byte) {
	r := &s.background
	r.buf, r.running = buf, true
	r.finished.Store(false)
	go r.run()
}

func (s *Conn) fill() (err error) {
	r := &s.background
	var n int
	switch {
	case r.buf == nil:
		return s.fillParked()
	case len(r.buf) >= scratch.LargeSize && s.isTLS() && s.wire != nil:
		n, err = s.readRecords(r.buf)
	default:
		n, err = s.stream.Read(r.buf)
	}
	r.data = r.buf[:n]
	return err
}

// fillParked reads on after the first byte, since no response is that short. With
// a longer first read it could not know whether a second would block.
func (s *Conn) fillParked() error {
	r := &s.background
	r.began.Store(true)
	n, err := s.stream.Read(r.first[:])
	r.data = r.first[:n]
	if s.closeIfIdle(s.CloseNow) || n == 0 || err != nil || r.oneByteOnly.Load() {
		return err
	}
	r.buf = scratch.GetSlice(scratch.Size)
	r.buf[0] = r.first[0]
	n, err = s.stream.Read(r.buf[1:])
	r.data = r.buf[:1+n]
	return err
}

// readRecords decrypts all the records that one large read brings. A TLS read alone returns one.
func (s *Conn) readRecords(buf []byte) (int, error) {
	s.wire.readsAhead = true
	n, err := s.stream.Read(buf)
	s.wire.readsAhead = false
	if err != nil {
		return n, err
	}
	s.wire.pause(0)
	defer s.wire.resume()
	for n < len(buf) && err == nil {
		var more int
		more, err = s.stream.Read(buf[n:])
		n += more
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return n, nil
	}
	return n, err
}

func (s *Conn) endRead(err error) {
	s.closeIfIdle(s.CloseNow) // the wrapper has panicked or exited
	s.background.err = err
	s.background.finished.Store(true)
	s.background.wakeReader()
}

func (r *backgroundRead) wakeReader() {
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

// closeIfIdle closes a connection that no checkout has claimed, and reports whether
// it did. Closing now, and not at the next checkout, frees the descriptor. It also
// keeps a connection of one testing/synctest bubble from being touched in another.
func (s *Conn) closeIfIdle(close func()) bool {
	wasIdle := s.background.idle.Swap(false)
	if wasIdle {
		close()
	}
	return wasIdle
}

// claimParked reports whether the parked read has had nothing so far. What it
// gets from now on is the response.
func (s *Conn) claimParked() bool {
	r := &s.background
	// Let the read run, so that bytes which a wrapper holds will most likely show.
	// Nothing can make that certain.
	runtime.Gosched()
	for !r.began.Load() {
		runtime.Gosched()
	}
	// A descriptor beneath the wrapper shows bytes that the read has not woken for.
	// They may be the wrapper's own or session tickets, so the read must judge them.
	for tries := 0; s.canAsk() && r.idle.Load() && !s.socketQuiet(); tries++ {
		if tries == recordTries {
			return false
		}
		task.Await(s.closeBegun, nil, pollInterval)
	}
	return r.idle.Swap(false)
}

// WantFirstByte says whether the next Read must return as soon as one byte of the
// response has come. Call it before Check.
func (s *Conn) WantFirstByte(want bool) {
	if s.background.running {
		s.background.oneByteOnly.Store(want)
	}
}
