package main

import (
	"net"
	"sync/atomic"
)

// countingConn wraps a connection as a library for metrics does. Embedding net.Conn
// hides SyscallConn, ReadFrom and the other methods of *net.TCPConn.
type countingConn struct {
	net.Conn
	counts *byteCounts
}

type byteCounts struct{ read, written atomic.Int64 }

func (c *countingConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.counts.read.Add(int64(n))
	return n, err
}

func (c *countingConn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	c.counts.written.Add(int64(n))
	return n, err
}
