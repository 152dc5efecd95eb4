// Package socket wraps a connection with what reusing it takes: a check that
// nothing arrived while it was idle, and ways to close it that do not block.
package socket

import (
	"crypto/tls"
	"net"
	"sync"
	"syscall"
	"time"
)

// goodbyeWait bounds the write of a TLS close_notify. Left alone, crypto/tls
// would wait 5 s on a peer that does not read.
const goodbyeWait = 20 * time.Millisecond

// Conn is a connection that serves one exchange at a time. One goroutine may
// read while another writes, and any may close it.
type Conn struct {
	outer net.Conn
	base  net.Conn // beneath every layer of crypto/tls
	isTLS bool
	taps  []*tap // beneath the layers made by TLSClient
	floor *tap   // the one that lies on base, if any

	// kernel is set if base is a socket of package net, so that nothing is
	// buffered out of sight and no user code runs in a read or a write.
	kernel bool
	raw    syscall.RawConn // nil if there is no descriptor to peek at
	parked *parkedRead     // the read that watches an idle Conn that cannot be asked
	fused  fusedWrite
	spare  [1]byte // for reads that should find nothing

	closing  sync.Once
	closeErr error
}

// New takes charge of c.
func New(c net.Conn) *Conn {
	s := &Conn{outer: c, base: c}
	for layer, ok := c.(*tls.Conn); ok; layer, ok = s.base.(*tls.Conn) {
		s.base, s.isTLS = layer.NetConn(), true
		if s.floor, _ = s.base.(*tap); s.floor != nil {
			s.base, s.taps = s.floor.Conn, append(s.taps, s.floor)
		}
	}
	switch s.base.(type) {
	case *net.TCPConn, *net.UnixConn:
		s.kernel = true
	}
	s.raw = descriptorOf(s.base)
	s.fused.step = s.stepFused
	return s
}

// NetConn returns the connection given to New.
func (s *Conn) NetConn() net.Conn { return s.outer }

// Buffered reports whether a small write will be taken without the peer's help.
func (s *Conn) Buffered() bool { return s.kernel }

func (s *Conn) Read(p []byte) (int, error) {
	if s.parked != nil {
		return s.finishParked(p)
	}
	return s.outer.Read(p)
}

func (s *Conn) Write(p []byte) (int, error) { return s.outer.Write(p) }

// Close ends a connection that is between exchanges, telling a TLS peer first.
func (s *Conn) Close() error {
	if layer, ok := s.outer.(*tls.Conn); ok {
		impatient := time.AfterFunc(goodbyeWait, func() { s.Abort() })
		defer impatient.Stop()
		layer.CloseWrite() // the peer may well be gone; only the close below counts
	}
	return s.Abort()
}

// Abort closes the underlying connection, once, which wakes any read or write.
func (s *Conn) Abort() error {
	s.closing.Do(func() { s.closeErr = s.base.Close() })
	return s.closeErr
}

// Peer returns the address of the first hop.
func (s *Conn) Peer() net.Addr { return s.base.RemoteAddr() }
