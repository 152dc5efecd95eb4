package compat_test

import (
	"bufio"
	"net"
	"time"
)

// embeddingConn is the usual wrapper, as byte counters and trackers write it.
type embeddingConn struct{ net.Conn }

func embed(c net.Conn) net.Conn { return embeddingConn{c} }

// hidingConn offers no way to the socket, like a stream in a tunnel.
type hidingConn struct{ inner net.Conn }

func hide(c net.Conn) net.Conn { return hidingConn{c} }

func (c hidingConn) Read(p []byte) (int, error)         { return c.inner.Read(p) }
func (c hidingConn) Write(p []byte) (int, error)        { return c.inner.Write(p) }
func (c hidingConn) Close() error                       { return c.inner.Close() }
func (c hidingConn) LocalAddr() net.Addr                { return c.inner.LocalAddr() }
func (c hidingConn) RemoteAddr() net.Addr               { return c.inner.RemoteAddr() }
func (c hidingConn) SetDeadline(t time.Time) error      { return c.inner.SetDeadline(t) }
func (c hidingConn) SetReadDeadline(t time.Time) error  { return c.inner.SetReadDeadline(t) }
func (c hidingConn) SetWriteDeadline(t time.Time) error { return c.inner.SetWriteDeadline(t) }

// writeDeadlineConn sets a deadline before each Write. That deadline has always
// passed by the next request, as if the connection had been idle for long.
type writeDeadlineConn struct{ net.Conn }

func renewWriteDeadline(c net.Conn) net.Conn { return writeDeadlineConn{c} }

func (c writeDeadlineConn) Write(p []byte) (int, error) {
	c.SetWriteDeadline(time.Now().Add(2 * patience))
	n, err := c.Conn.Write(p)
	if n > 0 {
		c.SetWriteDeadline(time.Now())
	}
	return n, err
}

// readDeadlineConn sets a deadline before each Read, which undoes anyone else's.
type readDeadlineConn struct{ net.Conn }

func renewReadDeadline(c net.Conn) net.Conn { return readDeadlineConn{c} }

func (c readDeadlineConn) Read(p []byte) (int, error) {
	c.SetReadDeadline(time.Now().Add(2 * patience))
	return c.Conn.Read(p)
}

// bufferedConn can hold unread bytes while its socket is empty.
type bufferedConn struct {
	net.Conn
	r *bufio.Reader
}

func bufferReads(c net.Conn) net.Conn { return bufferedConn{c, bufio.NewReader(c)} }

func (c bufferedConn) Read(p []byte) (int, error) { return c.r.Read(p) }

// rateLimitedConn moves a burst at a time, and sleeps where no deadline or Close can wake it.
type rateLimitedConn struct{ net.Conn }

const (
	burstSize   = 16 << 10
	timePerByte = 10 * time.Nanosecond
)

func limitRate(c net.Conn) net.Conn { return rateLimitedConn{c} }

func (c rateLimitedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p[:min(len(p), burstSize)])
	time.Sleep(time.Duration(n) * timePerByte)
	return n, err
}

func (c rateLimitedConn) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		burst := p[written:min(len(p), written+burstSize)]
		time.Sleep(time.Duration(len(burst)) * timePerByte)
		var n int
		n, err = c.Conn.Write(burst)
		written += n
	}
	return written, err
}
