package socket

import (
	"context"
	"crypto/tls"
	"net"
	"time"

	"github.com/silkpool/silkpool/internal/task"
)

// RunUntilDone runs step, which may call the caller's code, on a goroutine of its
// own. A panic or a runtime.Goexit comes back as package task reports it.
//
// If ctx ends first, RunUntilDone returns the cause and leaves step running. So
// what step writes may be read only after a nil result.
func RunUntilDone(ctx context.Context, step func() error) error {
	running := task.Go(step)
	select {
	case <-running.Done():
	case <-ctx.Done():
	}
	err := running.Err()
	if ctx.Err() != nil && !task.Panicked(err) {
		return context.Cause(ctx)
	}
	return err
}

// CloseUnused closes a connection that will never be given to New. It waits for
// Close as long as for that of any other connection.
func CloseUnused(conn net.Conn) { CloseWithin(conn, closeLimit) }

// CloseWithin closes conn, and waits at most limit for a Close that blocks. It
// drops a panic. It closes beneath TLS, because sending close_notify could wait
// for seconds on a peer that does not read.
func CloseWithin(conn net.Conn, limit time.Duration) {
	closing := task.Go(func() error {
		for {
			session, ok := conn.(*tls.Conn)
			if !ok {
				return conn.Close()
			}
			conn = session.NetConn()
		}
	})
	task.Await(closing.Done(), nil, limit)
}

// Borrowed is a connection whose owner already runs the borrower under
// RunUntilDone, and closes the connection after an error.
type Borrowed struct{ net.Conn }

// Close does nothing.
func (Borrowed) Close() error { return nil }
