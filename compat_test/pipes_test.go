package compat_test

import (
	"errors"
	"net"
	"os"
	"runtime"
	"sync"
	"syscall"
	"testing"
	"time"
)

// pipeListener accepts the far ends of the pipes that its dial method makes.
type pipeListener struct {
	newPipe   func() (client, server net.Conn, err error)
	incoming  chan net.Conn
	closed    chan struct{}
	closeOnce sync.Once
}

func newPipeListener(newPipe func() (client, server net.Conn, err error)) *pipeListener {
	return &pipeListener{newPipe: newPipe, incoming: make(chan net.Conn), closed: make(chan struct{})}
}

func listenNetPipe(testing.TB) net.Listener {
	return newPipeListener(func() (client, server net.Conn, err error) {
		client, server = net.Pipe()
		return client, server, nil
	})
}

func listenOSPipe(t testing.TB) net.Listener {
	if runtime.GOOS == "windows" {
		t.Skip("an os.Pipe has no deadlines on Windows, so it cannot be a net.Conn")
	}
	return newPipeListener(newFileConns)
}

func (l *pipeListener) dial() (net.Conn, error) {
	client, server, err := l.newPipe()
	if err != nil {
		return nil, err
	}
	select {
	case l.incoming <- server:
		return client, nil
	case <-l.closed:
		return nil, errors.Join(net.ErrClosed, client.Close(), server.Close())
	}
}

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case c := <-l.incoming:
		return c, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Close() error {
	l.closeOnce.Do(func() { close(l.closed) })
	return nil
}

func (l *pipeListener) Addr() net.Addr { return pipeAddr{} }

type pipeAddr struct{}

func (pipeAddr) Network() string { return "pipe" }
func (pipeAddr) String() string  { return "pipe" }

// fileConn is a connection over two os.Pipes, as to a child process. It shows a
// descriptor that is not a socket.
type fileConn struct{ in, out *os.File }

func newFileConns() (client, server net.Conn, err error) {
	clientIn, serverOut, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	serverIn, clientOut, err := os.Pipe()
	if err != nil {
		return nil, nil, errors.Join(err, clientIn.Close(), serverOut.Close())
	}
	return fileConn{clientIn, clientOut}, fileConn{serverIn, serverOut}, nil
}

func (c fileConn) Read(p []byte) (int, error)            { return c.in.Read(p) }
func (c fileConn) Write(p []byte) (int, error)           { return c.out.Write(p) }
func (c fileConn) Close() error                          { return errors.Join(c.in.Close(), c.out.Close()) }
func (c fileConn) LocalAddr() net.Addr                   { return pipeAddr{} }
func (c fileConn) RemoteAddr() net.Addr                  { return pipeAddr{} }
func (c fileConn) SetReadDeadline(t time.Time) error     { return c.in.SetReadDeadline(t) }
func (c fileConn) SetWriteDeadline(t time.Time) error    { return c.out.SetWriteDeadline(t) }
func (c fileConn) SyscallConn() (syscall.RawConn, error) { return c.in.SyscallConn() }

func (c fileConn) SetDeadline(t time.Time) error {
	return errors.Join(c.SetReadDeadline(t), c.SetWriteDeadline(t))
}
