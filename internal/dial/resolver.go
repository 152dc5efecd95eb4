package dial

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/silkpool/silkpool/internal/dial/custody"
	"github.com/silkpool/silkpool/internal/task"
)

// containedResolver returns a resolver like given, whose Dial and connections
// may panic or exit. Package net calls them on goroutines of its own, where a
// panic would end the process.
func containedResolver(given *net.Resolver) *net.Resolver {
	if given == nil || given.Dial == nil {
		return given
	}
	dial := given.Dial
	contained := func(ctx context.Context, network, server string) (net.Conn, error) {
		end, _ := ctx.Value(lookupKey{}).(lookup)
		var c net.Conn
		err := end.call(func() (err error) { c, err = dial(ctx, network, server); return err })
		switch {
		case c == nil && err == nil:
			return nil, errors.New("silkpool: Resolver.Dial returned (nil, nil)")
		case err != nil:
			if c != nil {
				custody.Close(c)
			}
			return nil, err
		case fromPackageNet(c):
			return c, nil
		}
		// The resolver frames its messages by whether it has a PacketConn.
		if p, ok := c.(packets); ok {
			return dnsPacketConn{dnsConn{c, end}, p}, nil
		}
		return dnsConn{c, end}, nil
	}
	return &net.Resolver{PreferGo: given.PreferGo, StrictErrors: given.StrictErrors, Dial: contained}
}

type lookupKey struct{}

// lookup ends a lookup with a cause. It is nil once nobody waits for that lookup.
type lookup context.CancelCauseFunc

// endingOnResolverCrash returns a context that a contained resolver ends with its
// panic or exit, since package net keeps only the text of a resolver's error.
func endingOnResolverCrash(ctx context.Context) (context.Context, context.CancelCauseFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	return context.WithValue(ctx, lookupKey{}, lookup(cancel)), cancel
}

func (end lookup) call(f func() error) error {
	running := task.Go(f)
	<-running.Done()
	if end != nil && custody.Crashed(running.Err()) {
		end(running.Err())
	}
	return running.Err()
}

// dnsConn contains the methods that a resolver calls.
type dnsConn struct {
	net.Conn
	lookup lookup
}

func (c dnsConn) Read(p []byte) (n int, err error) {
	err = c.lookup.call(func() (err error) { n, err = c.Conn.Read(p); return err })
	return n, err
}

func (c dnsConn) Write(p []byte) (n int, err error) {
	err = c.lookup.call(func() (err error) { n, err = c.Conn.Write(p); return err })
	return n, err
}

func (c dnsConn) SetDeadline(t time.Time) error {
	return c.lookup.call(func() error { return c.Conn.SetDeadline(t) })
}

func (c dnsConn) Close() error { return c.lookup.call(c.Conn.Close) }

type dnsPacketConn struct {
	dnsConn
	packets
}

// packets is what a net.PacketConn has and a net.Conn lacks.
type packets interface {
	ReadFrom([]byte) (int, net.Addr, error)
	WriteTo([]byte, net.Addr) (int, error)
}
