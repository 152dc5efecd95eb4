package socket

import (
	"crypto/tls"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/silkpool/silkpool/internal/httperr"
)

// TLSClient is tls.Client for a session whose buffers New can see to be empty.
func TLSClient(c net.Conn, config *tls.Config) *tls.Conn {
	return tls.Client(&tap{Conn: c, underTLS: true}, config)
}

// tap lies on a connection and counts its bytes.
//
// Beneath a TLS session it also shows what the session has buffered, which
// crypto/tls does not say. Whole records show when the session is read with the
// tap shut. Part of one shows in the record headers that have passed.
type tap struct {
	net.Conn
	read, written atomic.Int64
	ended         atomic.Bool // a read has met EOF or an error
	faulted       atomic.Bool // a write has failed, and not by the peer's doing

	// direct is one more than the descriptor while writes must not block. What the
	// kernel does not take then waits in backlog.
	direct     uintptr
	backlog    []byte
	hasBacklog atomic.Bool
	flushMu    sync.Mutex

	underTLS  bool
	shut      bool
	passes    int     // the reads that are let through while it is shut
	header    [5]byte // of the current record: type, version and length
	inHeader  int
	inBody    int // what is still to come of the current record
	midRecord atomic.Bool
	completed int // the records that the last read brought to their end
}

func (t *tap) Read(p []byte) (int, error) {
	if t.shut {
		if t.passes == 0 {
			return 0, os.ErrDeadlineExceeded // the one kind of error that TLS survives
		}
		t.passes--
	}
	n, err := t.Conn.Read(p)
	if t.read.Add(int64(n)); err != nil {
		t.ended.Store(true)
	}
	if t.underTLS {
		t.follow(p[:n])
	}
	return n, err
}

func (t *tap) Write(p []byte) (int, error) {
	if t.direct != 0 {
		n := 0
		if len(t.backlog) == 0 {
			n = writeNow(t.direct-1, p)
			t.written.Add(int64(n))
		}
		if n < len(p) {
			t.backlog = append(t.backlog, p[n:]...)
			t.hasBacklog.Store(true)
		}
		return len(p), nil
	}
	if t.hasBacklog.Load() {
		if err := t.flush(); err != nil {
			return 0, err
		}
	}
	n, err := t.Conn.Write(p)
	return n, t.wrote(int64(n), err)
}

// flush locks because a TLS read may write too, and must not overtake the backlog.
func (t *tap) flush() error {
	t.flushMu.Lock()
	defer t.flushMu.Unlock()
	n, err := t.Conn.Write(t.backlog)
	t.backlog = nil
	t.hasBacklog.Store(false)
	return t.wrote(int64(n), err)
}

func (t *tap) wrote(n int64, err error) error {
	if t.written.Add(n); err != nil && !httperr.IsHangup(err) {
		t.faulted.Store(true)
	}
	return err
}

// fileSink passes a file to the ReadFrom of a tap's connection.
type fileSink struct{ *tap }

func (f fileSink) ReadFrom(file io.Reader) (int64, error) {
	n, err := f.Conn.(io.ReaderFrom).ReadFrom(file)
	return n, f.wrote(n, err)
}

func (t *tap) follow(data []byte) {
	for t.completed = 0; len(data) > 0; {
		n := min(t.inBody, len(data))
		if t.inBody -= n; n == 0 {
			n = copy(t.header[t.inHeader:], data)
			if t.inHeader += n; t.inHeader == len(t.header) {
				t.inHeader, t.inBody = 0, int(binary.BigEndian.Uint16(t.header[3:]))
			}
		}
		if data = data[n:]; t.inHeader+t.inBody == 0 {
			t.completed++
		}
	}
	t.midRecord.Store(t.inHeader+t.inBody > 0)
}

// NetConn and SyscallConn are for a GotConn hook that looks beneath TLS.

func (t *tap) NetConn() net.Conn { return t.Conn }

func (t *tap) SyscallConn() (syscall.RawConn, error) {
	if exposed, ok := t.Conn.(syscall.Conn); ok {
		return exposed.SyscallConn()
	}
	return nil, errors.ErrUnsupported
}
