// Package socket wraps a connection with what the kernel and TLS can tell of it:
// whether it stayed quiet while idle, whether bytes are moving, and whether its
// peer had closed before a request arrived.
//
// A connection that is not package net's own is foreign. Its methods are the
// caller's code, and may block, panic or ignore a Close, so they run aside.
package socket

import (
	"crypto/tls"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/silkpool/silkpool/internal/task"
)

// Conn is a connection that serves one exchange at a time. One goroutine may
// read while another writes, and any may close it.
type Conn struct {
	outer    net.Conn
	stream   io.ReadWriter // outer, or floor if there is no TLS
	base     net.Conn      // beneath every layer of crypto/tls
	sessions []*tls.Conn   // innermost first
	taps     []*tap        // beneath the sessions made by TLSClient
	floor    *tap          // lies on base; nil if a dialer's own session does

	kernel        bool            // base is a socket of package net, which buffers nothing out of sight
	countsRecords bool            // floor lies beneath the only session, which is TLS 1.3
	raw           syscall.RawConn // nil if there is no descriptor to peek at

	// These belong to the exchange.
	idled   bool         // it has been idle, and must be checked before a write
	spent   bool         // the last Read is known to have emptied TLS's buffers
	spoilt  bool         // a check has failed
	pending *pendingRead // a read that runs aside
	fused   fusedWrite
	mark    int64   // floor.written before the request
	spare   [1]byte // for reads that should find nothing

	closed  atomic.Bool
	dead    chan struct{} // closed with a foreign connection, to wake its reader
	closeMu sync.Mutex
	closing *task.Task // the Close of a foreign connection
}

// New takes charge of c.
func New(c net.Conn) *Conn {
	s := &Conn{outer: c, stream: c, base: c}
	for session, ok := c.(*tls.Conn); ok; session, ok = s.base.(*tls.Conn) {
		s.base, s.sessions = session.NetConn(), append(s.sessions, session)
		if s.floor, _ = s.base.(*tap); s.floor != nil {
			s.base, s.taps = s.floor.Conn, append(s.taps, s.floor)
		}
	}
	if !s.isTLS() {
		s.floor = &tap{Conn: c}
		s.stream = s.floor
	}
	switch s.base.(type) {
	case *net.TCPConn, *net.UnixConn:
		s.kernel = true
	default:
		s.dead = make(chan struct{})
	}
	s.countsRecords = len(s.sessions) == 1 && s.floor != nil && s.sessions[0].ConnectionState().Version == tls.VersionTLS13
	s.raw = descriptorOf(s.base)
	s.fused.step = s.stepFused
	return s
}

func (s *Conn) isTLS() bool { return len(s.sessions) > 0 }

// NetConn returns the connection given to New.
func (s *Conn) NetConn() net.Conn { return s.outer }

// Foreign reports whether the connection rests on a type of the caller's.
func (s *Conn) Foreign() bool { return !s.kernel }

// IsTCP reports whether it rests on a *net.TCPConn, whose read ends by itself
// once a write has met a hangup.
func (s *Conn) IsTCP() bool {
	_, ok := s.base.(*net.TCPConn)
	return ok
}

// Peer returns the address of the first hop.
func (s *Conn) Peer() net.Addr { return s.base.RemoteAddr() }

// Read fails once the connection is closed, even if a foreign Read goes on.
func (s *Conn) Read(p []byte) (int, error) {
	if s.spent = false; !s.kernel || s.pending != nil {
		return s.readAside(p)
	}
	if !s.countsRecords {
		return s.stream.Read(p)
	}
	// TLS 1.3 reads the socket only for want of a whole record. If that brought just
	// one, and p had room to spare, it has nothing left. Older versions look ahead.
	s.floor.completed = 0
	n, err := s.stream.Read(p)
	s.spent = s.floor.completed == 1 && n < len(p)
	return n, err
}

// Write first sends what Offer has left over. It blocks for as long as a foreign
// Write does, so it is for a goroutine that can be left behind.
func (s *Conn) Write(p []byte) (int, error) {
	if s.floor != nil && s.floor.hasBacklog.Load() {
		if err := s.floor.flush(); err != nil {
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
		return fileSink{s.floor}
	}
	return nil
}

// Progress changes whenever bytes move in either direction.
type Progress struct {
	Passed int64
	Unsent int // in the kernel's send buffer
}

// Passed counts the bytes read and written, beneath TLS.
func (s *Conn) Passed() int64 {
	if s.floor == nil {
		return 0
	}
	return s.floor.read.Load() + s.floor.written.Load()
}

// Progress costs a system call.
func (s *Conn) Progress() Progress {
	p := Progress{Passed: s.Passed()}
	if s.raw != nil {
		s.raw.Control(func(fd uintptr) { p.Unsent = unsent(fd) })
	}
	return p
}
