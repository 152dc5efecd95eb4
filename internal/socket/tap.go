package socket

import (
	"crypto/tls"
	"encoding/binary"
	"errors"
	"net"
	"os"
	"sync/atomic"
	"syscall"
)

// TLSClient is tls.Client for a session whose buffers New can see to be empty.
func TLSClient(c net.Conn, config *tls.Config) *tls.Conn { return tls.Client(&tap{Conn: c}, config) }

// tap lies beneath a TLS session, which does not say what it has buffered. Whole
// records show when the session is read with the tap shut. Part of one shows in
// the record headers that have passed.
type tap struct {
	net.Conn

	shut   bool
	passes int // the reads that are let through all the same

	header    [5]byte // type, version and length
	inHeader  int
	inBody    int // what is still to come of the current record
	midRecord atomic.Bool
}

func (t *tap) Read(p []byte) (int, error) {
	if t.shut {
		if t.passes == 0 {
			return 0, os.ErrDeadlineExceeded // the one kind of error that TLS survives
		}
		t.passes--
	}
	n, err := t.Conn.Read(p)
	t.follow(p[:n])
	return n, err
}

func (t *tap) follow(data []byte) {
	for len(data) > 0 {
		n := min(t.inBody, len(data))
		if t.inBody -= n; n == 0 {
			n = copy(t.header[t.inHeader:], data)
			if t.inHeader += n; t.inHeader == len(t.header) {
				t.inHeader, t.inBody = 0, int(binary.BigEndian.Uint16(t.header[3:]))
			}
		}
		data = data[n:]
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
