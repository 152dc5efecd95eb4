package compat_test

import (
	"context"
	"crypto/tls"
	"net"
	"sync/atomic"
	"testing"

	"github.com/silkpool/silkpool/internal/test/testcert"
	"github.com/silkpool/silkpool/internal/test/wiretest"
)

// link is a kind of connection. Each takes its own path through silkpool.
type link struct {
	name   string
	listen func(testing.TB) net.Listener // by default, TCP on loopback
	wrap   func(net.Conn) net.Conn
	tls    tlsSource
	traced bool
	lacks  feature // scenarios that need any of these are left out

	hung atomic.Bool // spares later scenarios the same long wait
}

var links = []*link{
	{name: "tcp"},
	{name: "tcp traced", traced: true},
	{name: "tls", tls: byTransport, lacks: bareSocket},
	{name: "tls traced", tls: byTransport, traced: true, lacks: bareSocket},
	{name: "unix", listen: wiretest.ListenUnix, lacks: tcp | bareSocket},

	{name: "embedding", wrap: embed, lacks: wrapped},
	{name: "tls embedding", tls: byTransport, wrap: embed, lacks: wrapped},
	{name: "hiding", wrap: hide, lacks: wrapped},
	{name: "renewing write deadlines", wrap: renewWriteDeadline, lacks: wrapped | staysWritable},
	{name: "renewing read deadlines", wrap: renewReadDeadline, lacks: wrapped | fixedReadDeadline},
	{name: "buffered", wrap: bufferReads, lacks: wrapped},
	{name: "rate-limited", wrap: limitRate, lacks: wrapped},

	// silkpool clears the read deadline of a dialer's own TLS, which TestDifferencesInTLS pins.
	{name: "tls before its handshake", tls: byDialContext, lacks: wrapped | fixedReadDeadline},
	{name: "tls from DialTLSContext", tls: byDialTLSContext, lacks: bareSocket | fixedReadDeadline},

	{name: "net.Pipe", listen: listenNetPipe, lacks: tcp | wrapped},
	{name: "os.Pipe", listen: listenOSPipe, lacks: tcp | wrapped},
}

// feature is something that a scenario needs, and that some links do not have.
type feature int

const (
	// tcp is a TCP socket at the server, which can be reset, and whose dial is traced.
	tcp feature = 1 << iota
	// bareSocket is a *net.TCPConn at the client, with nothing around it.
	bareSocket
	// peekable is a socket that silkpool can check at the moment of reuse.
	peekable
	// fixedReadDeadline is a read deadline that stays as the caller set it.
	fixedReadDeadline
	// staysWritable is a connection whose write deadline does not pass while it is
	// idle. Otherwise silkpool makes an empty Write, to see whether that renews it.
	staysWritable

	// wrapped is what a connection lacks if its type is the dialer's own.
	wrapped = bareSocket | peekable
)

// tlsSource says who puts TLS on a link.
type tlsSource int

const (
	noTLS            tlsSource = iota
	byTransport                // for an https URL
	byDialTLSContext           // for an https URL, after the handshake
	byDialContext              // for an http URL, before the handshake
)

func (l *link) https() bool { return l.tls == byTransport || l.tls == byDialTLSContext }

func (l *link) suits(sc scenario) bool {
	lacks := l.lacks
	if !canPeek {
		lacks |= peekable
	}
	return sc.needs&lacks == 0 && !(sc.racy && l.traced) && !(sc.plain && l.https())
}

func (l *link) newListener(t *testing.T) net.Listener {
	if l.listen == nil {
		return wiretest.Listen(t)
	}
	return l.listen(t)
}

// connect returns the client's end of a new connection to ln.
func connect(ctx context.Context, ln net.Listener) (net.Conn, error) {
	if pipes, ok := ln.(*pipeListener); ok {
		return pipes.dial()
	}
	return new(net.Dialer).DialContext(ctx, ln.Addr().Network(), ln.Addr().String())
}

// addLayers turns the result of connect into what the link's dialer returns.
func (l *link) addLayers(ctx context.Context, c net.Conn) (net.Conn, error) {
	if l.wrap != nil {
		c = l.wrap(c)
	}
	if l.tls == noTLS || l.tls == byTransport {
		return c, nil
	}
	config := testcert.Client()
	config.ServerName = "origin.test"
	client := tls.Client(c, config)
	if l.tls == byDialContext {
		return client, nil
	}
	if err := client.HandshakeContext(ctx); err != nil {
		c.Close()
		return nil, err
	}
	return client, nil
}
