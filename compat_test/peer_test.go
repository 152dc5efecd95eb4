package compat_test

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"strings"
	"time"

	"github.com/silkpool/silkpool/internal/test/testcert"
	"github.com/silkpool/silkpool/internal/test/wiretest"
)

// peer is the server's end of one connection. It keeps what it reads.
type peer struct {
	*wiretest.Conn
	session *session
	socket  net.Conn // beneath Raw, if the dialer adds TLS to an http URL
	wire    bytes.Buffer
}

func (s *session) serve(c *wiretest.Conn, script func(*peer)) {
	p := &peer{Conn: c, session: s, socket: c.Raw}
	defer func() {
		p.Close()
		s.ended <- p
	}()
	c.SetDeadline(time.Now().Add(2 * patience))
	if s.link.tls == byDialContext {
		c.Raw = tls.Server(c.Raw, testcert.Server())
		c.Conn = c.Raw
	}
	p.record()
	if s.link.https() {
		p.startTLS(testcert.Server())
	}
	if script == nil {
		script = answerOK
	}
	script(p)
}

func (p *peer) record() { p.R = bufio.NewReader(io.TeeReader(p.Conn.Conn, &p.wire)) }

func (p *peer) startTLS(config *tls.Config) *tls.Conn {
	layer := tls.Server(p.Conn.Conn, config)
	p.Conn.Conn = layer
	p.record()
	return layer
}

// annotate puts what the server has seen among the bytes that it has read.
func (p *peer) annotate(format string, args ...any) { fmt.Fprintf(&p.wire, "<"+format+">", args...) }

func (p *peer) received(headOnly bool) string {
	if headOnly {
		head, _, _ := strings.Cut(p.wire.String(), "\r\n\r\n")
		return head
	}
	return abridge(p.wire.String())
}

// reset needs the tcp feature.
func (p *peer) reset() {
	p.socket.(*net.TCPConn).SetLinger(0)
	p.socket.Close()
}

func (p *peer) signalClient() { p.session.fromServer <- struct{}{} }

func (p *peer) awaitClient() {
	select {
	case <-p.session.fromClient:
	case <-p.session.hung.Done():
	case <-p.session.t.Context().Done():
	}
}

const (
	status200   = "HTTP/1.1 200 OK\r\n"
	chunkedHead = status200 + "Transfer-Encoding: chunked\r\n\r\n"
	halfOfTen   = status200 + "Content-Length: 10\r\n\r\n01234"
)

func answerOK(p *peer) { answer(wiretest.OK)(p) }

// answer replies to every request with text, and leaves closing to the client.
func answer(text string) func(*peer) {
	return func(p *peer) {
		wiretest.Reply(text)(p.Conn)
		p.AwaitClose()
	}
}

// answerAndClose replies to one request.
func answerAndClose(text string) func(*peer) {
	return func(p *peer) {
		p.Request()
		p.Send(text)
	}
}

// answerInParts replies to one request, and sends each part after the first when
// the client signals. Later requests get "ok".
func answerInParts(first string, later ...string) func(*peer) {
	return onFirstConn(func(p *peer) {
		p.Request()
		p.Send(first)
		for _, part := range later {
			p.awaitClient()
			p.Send(part)
		}
		answerOK(p)
	})
}

// stallAfter sends text in reply to one request, and signals the client both then and
// once the client has hung up.
func stallAfter(text string) func(*peer) {
	return onFirstConn(func(p *peer) {
		p.Request()
		p.Send(text)
		p.signalClient()
		p.AwaitClose()
		p.signalClient()
	})
}

// stallSecond answers one request with "ok", and the next as stallAfter does.
func stallSecond(text string) func(*peer) {
	return func(p *peer) {
		answerAndClose(wiretest.OK)(p)
		stallAfter(text)(p)
	}
}

// onFirstConn answers with "ok" on every other connection.
func onFirstConn(script func(*peer)) func(*peer) {
	return func(p *peer) {
		if p.N == 1 {
			script(p)
		} else {
			answerOK(p)
		}
	}
}

func sized(head, body string) string {
	return fmt.Sprintf("%sContent-Length: %d\r\n\r\n%s", head, len(body), body)
}

func chunk(data string) string { return fmt.Sprintf("%x\r\n%s\r\n", len(data), data) }
