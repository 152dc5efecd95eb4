//go:build !silkpool_nopeek

package e2e

import (
	"io"
	"net"
	"syscall"
	"testing"
	"time"

	"github.com/silkpool/silkpool"
	"github.com/silkpool/silkpool/internal/test/wiretest"
)

// smallReceiveBuffer makes a server's window follow its reads closely.
func smallReceiveBuffer(_, _ string, c syscall.RawConn) error {
	return c.Control(func(fd uintptr) { syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVBUF, 16<<10) })
}

func TestStallTimeoutSeesBytesLeaveTheSendBuffer(t *testing.T) {
	t.Parallel()
	// The kernel wakes a writer only once a third of its buffer is free, which at
	// this pace takes longer than the timeout.
	const stall, pace = time.Second, 16 << 10 // for each twentieth of that
	ln, err := (&net.ListenConfig{Control: smallReceiveBuffer}).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := wiretest.ServeOn(t, ln, nil, func(c *wiretest.Conn) {
		req := c.Head()
		for range 40 {
			io.CopyN(io.Discard, req.Body, pace)
			time.Sleep(stall / 20)
		}
		io.Copy(io.Discard, req.Body)
		c.Send(wiretest.OK)
	})
	tr := newTransport(t, silkpool.Config{StallTimeout: stall})
	if got, err := send(tr, newRequest(t, t.Context(), "PUT", server.URL, io.LimitReader(zeros{}, 16<<20))); got != "ok" || err != nil {
		t.Errorf("response = %q, %v", got, err)
	}
}
