package dial

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/silkpool/silkpool/internal/socket"
	"github.com/silkpool/silkpool/internal/task"
)

// safeResolver returns a resolver like given, whose Dial and connections
// may panic or exit. Package net calls them on goroutines of its own, where a
// panic would end the process.
func safeResolver(given *net.Resolver) *net.Resolver {
	if given == nil || given.Dial == nil {
		return given
	}
	dial := given.Dial
	safeDial := func(ctx context.Context, network, server string) (net.Conn, error) {
		cancel, _ := ctx.Value(lookupKey{}).(cancelLookup)
		var c net.Conn
		err := cancel.onCrash(func() (err error) { c, err = dial(ctx, network, server); return err })
		switch {
		case c == nil && err == nil:
			return nil, errors.New("silkpool: Resolver.Dial returned (nil, nil)")
		case err != nil:
			if c != nil {
				socket.CloseUnused(c)
			}
			return nil, err
		case fromPackageNet(c):
			return c, nil
		}
		// The resolver frames its messages by whether it has a PacketConn.
		if p, ok := c.(packets); ok {
			return dnsPacketConn{dnsConn{c, cancel}, p}, nil
		}
		return dnsConn{c, cancel}, nil
	}
	return &net.Resolver{PreferGo: given.PreferGo, StrictErrors: given.StrictErrors, Dial: safeDial}
}

type lookupKey struct{}

// cancelLookup ends a lookup with a cause. It is nil once nobody waits for that lookup.
type cancelLookup context.CancelCauseFunc

// withResolverCrash returns a context that a safeResolver cancels with its panic
// or exit, since package net keeps only the text of a resolver's error.
func withResolverCrash(ctx context.Context) (context.Context, context.CancelCauseFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	return context.WithValue(ctx, lookupKey{}, cancelLookup(cancel)), cancel
}

// onCrash runs f, and cancels the lookup if f panics or exits its goroutine.
func (cancel cancelLookup) onCrash(f func() error) error {
	running := task.Go(f)
	<-running.Done()
	if cancel != nil && crashed(running.Err()) {
		cancel(running.Err())
	}
	return running.Err()
}

// dnsConn catches a panic or an exit in the methods that a resolver calls.
type dnsConn struct {
	net.Conn
	cancel cancelLookup
}

func (c dnsConn) Read(p []byte) (n int, err error) {
	err = c.cancel.onCrash(func() (err error) { n, err = c.Conn.Read(p); return err })
	return n, err
}

func (c dnsConn) Write(p []byte) (n int, err error) {
	err = c.cancel.onCrash(func() (err error) { n, err = c.Conn.Write(p); return err })
	return n, err
}

func (c dnsConn) SetDeadline(t time.Time) error {
	return c.cancel.onCrash(func() error { return c.Conn.SetDeadline(t) })
}

func (c dnsConn) Close() error { return c.cancel.onCrash(c.Conn.Close) }

type dnsPacketConn struct {
	dnsConn
	packets
}

// packets is what a net.PacketConn has and a net.Conn lacks.
type packets interface {
	ReadFrom([]byte) (int, net.Addr, error)
	WriteTo([]byte, net.Addr) (int, error)
}
