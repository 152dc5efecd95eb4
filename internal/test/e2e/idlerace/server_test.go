//go:build linux

package idlerace_test

import (
	"crypto/tls"
	"io"
	"net"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/silkpool/silkpool/internal/test/slowwire"
	"github.com/silkpool/silkpool/internal/test/wiretest"
)

// server is what the server does about the request under test.
type server struct {
	// crossing runs just before the client writes. What it sends crosses the
	// request on the wire.
	crossing []step
	// closes says that crossing sends a FIN or a reset, which the client awaits
	// since a relay takes time to pass it on.
	closes bool
	// then runs next. After it the server closes the connection.
	then []step
}

// closesFirst loses the race as an idle server does: it never reads the request.
var closesFirst = server{crossing: []step{hangUp}, closes: true}

// peer is the server's end of the connection under test.
type peer struct {
	*wiretest.Conn
	link      *slowwire.Link
	secrets   *keyLog
	returned  <-chan struct{} // closed when the client's request returns
	testEnded <-chan struct{}
	acked     chan struct{}
	saw       bool // it read some of the request
}

type step func(*peer)

func (p *peer) do(steps []step) {
	for _, step := range steps {
		step(p)
	}
}

func (p *peer) tcp() *net.TCPConn { return p.Raw.(*net.TCPConn) }

// readStart reads what comes first: a server may act on the head alone.
func readStart(p *peer) {
	_, err := p.R.Peek(1)
	p.saw = p.saw || err == nil
}

func readAll(p *peer) {
	readStart(p)
	p.Request()
}

func awaitClose(p *peer) { p.AwaitClose() }

// stayOpen keeps the socket open until the request has returned.
func stayOpen(p *peer) {
	select {
	case <-p.returned:
	case <-p.testEnded:
	}
}

func hangUp(p *peer) { p.Close() }

// hangUpRudely leaves out TLS's close_notify.
func hangUpRudely(p *peer) { p.Raw.Close() }

func reset(p *peer) { p.Reset() }

// halfClose ends the server's direction, of TLS and of TCP.
func halfClose(p *peer) {
	notifyClose(p)
	p.tcp().CloseWrite()
}

// notifyClose ends the server's direction of TLS alone.
func notifyClose(p *peer) {
	if session, ok := p.Conn.Conn.(*tls.Conn); ok {
		session.CloseWrite()
	}
}

func send(text string) step { return func(p *peer) { p.Send(text) } }

// sendRaw writes beneath TLS.
func sendRaw(text string) step { return func(p *peer) { io.WriteString(p.Raw, text) } }

// sendUrgentByte sends a byte that TCP counts as received, but that no read returns.
func sendUrgentByte(p *peer) {
	if raw, err := p.tcp().SyscallConn(); err == nil {
		raw.Control(func(fd uintptr) { unix.Send(int(fd), []byte{0}, unix.MSG_OOB) })
	}
}

// watchAcks lets awaitAck know when the server acknowledges more than its FIN did.
func watchAcks(p *peer) {
	var fin slowwire.Segment
	p.acked = make(chan struct{})
	noteAck := sync.OnceFunc(func() { close(p.acked) })
	p.link.Lose(func(s slowwire.Segment) bool {
		if !fin.FIN {
			fin = s
		} else if s.Ack != fin.Ack {
			noteAck()
		}
		return false
	})
}

func awaitAck(p *peer) {
	select {
	case <-p.acked:
	case <-p.testEnded:
	case <-p.returned:
	}
}

// loseAcks has the same effect as a kernel that delays acknowledgements, but
// every time.
func loseAcks(p *peer) { p.link.Lose(slowwire.Segment.BareAck) }

// loseAllButResets leaves the client with a reset and no other packet.
func loseAllButResets(p *peer) { p.link.Lose(func(s slowwire.Segment) bool { return !s.RST }) }

func loseResets(p *peer) { p.link.Lose(func(s slowwire.Segment) bool { return s.RST }) }
