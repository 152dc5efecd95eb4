// Package socket adds to a connection what the kernel and TLS can tell of it:
// whether it stayed quiet while idle, whether bytes are moving, and what became of
// a request that failed.
//
// A connection is "wrapped" unless it is a TCP or Unix socket of package net, with
// or without TLS on top. The methods of a wrapped connection are the caller's code.
// They may block, panic or ignore a Close, so they run on other goroutines.
package socket

import (
	"crypto/tls"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/silkpool/silkpool/internal/task"
)

// Conn is a connection that serves one exchange at a time. One goroutine may
// read while another writes, and any may close it.
type Conn struct {
	outer    net.Conn
	stream   io.ReadWriter   // outer, or wire if there is no TLS
	base     net.Conn        // beneath every layer of crypto/tls
	sessions []*tls.Conn     // the origin's first, then a proxy's
	counters []*countingConn // beneath the sessions made by TLSClient
	wire     *countingConn   // directly on base; nil if a dialer's own session is there

	wrapped       bool
	countsRecords bool            // wire lies beneath the only session, which is TLS 1.3
	raw           syscall.RawConn // nil if no descriptor shows

	// These belong to the exchange.
	idled      bool // it has been idle, and must be checked before a write
	tlsDrained bool // the last Read is known to have emptied TLS's buffers
	broken     bool // a check has failed
	background backgroundRead
	fused      fusedWrite
	request    request
	spare      [1]byte // for reads that should find nothing

	closed     atomic.Bool   // no read or write may begin
	closeBegun chan struct{} // closed when a wrapped connection's Close begins
	closeMu    sync.Mutex    // guards the fields below
	baseClosed bool
	closing    *task.Task // the Close of a wrapped connection
	closeBegan time.Time
	idleTimer  *time.Timer
}

// New takes charge of c.
func New(c net.Conn) *Conn {
	s := &Conn{outer: c, stream: c, base: c}
	for session, ok := c.(*tls.Conn); ok; session, ok = s.base.(*tls.Conn) {
		s.base, s.sessions = session.NetConn(), append(s.sessions, session)
		s.wire, _ = s.base.(*countingConn)
		if s.wire != nil {
			s.base, s.counters = s.wire.Conn, append(s.counters, s.wire)
		}
	}
	if !s.isTLS() {
		s.wire = &countingConn{Conn: c}
		s.stream = s.wire
	}
	switch s.base.(type) {
	case *net.TCPConn, *net.UnixConn:
	default:
		s.wrapped, s.closeBegun = true, make(chan struct{})
	}
	s.countsRecords = len(s.sessions) == 1 && s.wire != nil && s.sessions[0].ConnectionState().Version == tls.VersionTLS13
	s.raw = descriptorOf(s.base)
	if s.canPeek() {
		s.fused.step = s.stepFused
	} else {
		s.background.wake = make(chan struct{}, 1)
		s.background.run = func() { task.Try(s.fill, s.endRead) }
	}
	return s
}

func (s *Conn) isTLS() bool { return len(s.sessions) > 0 }

// canAsk reports whether the kernel can be asked about the socket at the bottom.
func (s *Conn) canAsk() bool { return peekSupported && s.raw != nil }

// NetConn returns the connection given to New.
func (s *Conn) NetConn() net.Conn { return s.outer }

// Wrapped reports whether the connection rests on a type of the caller's.
func (s *Conn) Wrapped() bool { return s.wrapped }

// IsTCP reports whether it rests on a *net.TCPConn, whose read ends by itself
// once a write has met a hangup.
func (s *Conn) IsTCP() bool {
	_, ok := s.base.(*net.TCPConn)
	return ok
}

// Peer returns the address of the first hop.
func (s *Conn) Peer() net.Addr { return s.base.RemoteAddr() }

// Read takes no more from the connection than p holds. It fails once the
// connection is closed, even if a wrapper's Read goes on.
func (s *Conn) Read(p []byte) (int, error) { return s.ReadAhead(p, 0) }

// ReadAhead is Read for a response body of which left bytes are to come, or -1 if
// that is unknown. It may take more than p holds from a wrapped connection, and
// keep it for the next read. It must not be called while a write may be.
func (s *Conn) ReadAhead(p []byte, left int64) (int, error) {
	s.tlsDrained = false
	if s.wrapped || s.background.pending() {
		return s.readInBackground(p, left)
	}
	if !s.countsRecords {
		return s.stream.Read(p)
	}
	// TLS 1.3 reads the socket only when it lacks a whole record. If that brought just
	// one, and p had room to spare, it has nothing left. Older versions look ahead.
	s.wire.completed = 0
	n, err := s.stream.Read(p)
	s.tlsDrained = s.wire.completed == 1 && n < len(p)
	return n, err
}

// Write first sends what TryWrite has left over. It blocks for as long as a
// wrapper's Write does, so call it on a goroutine that nobody has to wait for.
func (s *Conn) Write(p []byte) (n int, err error) {
	defer func() { s.endWrite(int64(n)) }()
	if !s.beginWrite() {
		return 0, net.ErrClosed
	}
	if s.wire != nil {
		if err := s.wire.flush(); err != nil {
			return 0, err
		}
	}
	if len(p) == 0 {
		return 0, nil
	}
	return s.stream.Write(p)
}

// ReaderFrom returns the way to sendfile, or nil if there is none.
func (s *Conn) ReaderFrom() io.ReaderFrom {
	if _, ok := s.outer.(io.ReaderFrom); ok {
		return fileWriter{s}
	}
	return nil
}

type fileWriter struct{ s *Conn }

func (w fileWriter) ReadFrom(file io.Reader) (n int64, err error) {
	defer func() { w.s.endWrite(n) }()
	if !w.s.beginWrite() {
		return 0, net.ErrClosed
	}
	n, err = w.s.outer.(io.ReaderFrom).ReadFrom(file)
	w.s.wire.countWrite(n, err)
	return n, err
}

// Progress counts the bytes that have moved.
type Progress struct {
	Read    int64 // beneath TLS
	Written int64 // of the current request, by the writes that have returned
	Unsent  int64 // in the kernel's send buffer
}

// Counted is the part of Progress that costs no system call.
func (s *Conn) Counted() (read, written int64) {
	if s.wire != nil {
		read = s.wire.read.Load()
	}
	return read, s.request.written.Load()
}

// Progress also reports whether bytes wait in the kernel's receive buffer.
func (s *Conn) Progress() (p Progress, readable bool) {
	if s.canAsk() {
		s.raw.Control(func(fd uintptr) { p.Unsent, readable = int64(unsent(fd)), !isQuiet(fd) })
	}
	p.Read, p.Written = s.Counted() // last, so that bytes which a Read takes meanwhile show in one or the other
	return p, readable
}
