// Package custody looks after a connection that is still being opened. Hooks
// and wrapped connections are the caller's code: they may panic, exit or block,
// and the connection must be closed all the same.
package custody

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"time"

	"github.com/silkpool/silkpool/internal/task"
)

// CloseWait bounds the wait for a close that the caller's code may hold up.
const CloseWait = 100 * time.Millisecond

// Run runs step, and closes conn unless step succeeds before ctx ends. A step
// that is still running then is left behind, so what it writes may be read only
// after a nil result. A panic or an exit comes back as package task reports it.
func Run(ctx context.Context, conn net.Conn, step func() error) error {
	err := Call(ctx, step)
	if err != nil {
		Close(conn)
	}
	return err
}

// Notify is Run for a hook without a result. The hook is called even if ctx has
// ended, so that one which reports an end pairs with the one for the start.
func Notify(ctx context.Context, conn net.Conn, hook func()) error {
	return Run(ctx, conn, func() error {
		hook()
		return nil
	})
}

// Call is Run for a step whose connection is closed by someone else.
func Call(ctx context.Context, step func() error) error {
	running := task.Go(step)
	select {
	case <-running.Done():
	case <-ctx.Done():
	}
	err := running.Err()
	if _, panicked := err.(*task.Panic); !panicked && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// Close closes conn, whatever its Close method does. It goes beneath TLS, whose
// close_notify could wait for seconds on a peer that does not read.
func Close(conn net.Conn) {
	running := task.Start(func() error {
		if session, ok := conn.(*tls.Conn); ok {
			return session.NetConn().Close()
		}
		return conn.Close()
	})
	task.Await(running.Done(), nil, CloseWait)
}

// Crashed reports whether err stands for a panic or a runtime.Goexit.
func Crashed(err error) bool {
	_, panicked := errors.AsType[*task.Panic](err)
	return panicked || errors.Is(err, task.ErrExited)
}
