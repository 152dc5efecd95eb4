package dial

import (
	"cmp"
	"context"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/silkpool/silkpool/internal/socket"
)

// tcpDialer does the work of a net.Dialer, but resolves names and chooses among
// their addresses itself. net.Dialer lets a silent address use up the time of
// the others in its family, and has no place for a guard on wasm.
type tcpDialer struct {
	perAddr net.Dialer

	// These span the lookup and all addresses.
	deadline time.Time
	cancel   <-chan struct{}
}

func newTCPDialer(given *net.Dialer) *tcpDialer {
	t := &tcpDialer{perAddr: *cmp.Or(given, new(net.Dialer))}
	t.deadline, t.perAddr.Deadline = t.perAddr.Deadline, time.Time{}
	//lint:ignore SA1019 a caller's Dialer may still use it
	t.cancel, t.perAddr.Cancel = t.perAddr.Cancel, nil
	if local, ok := t.perAddr.LocalAddr.(*net.TCPAddr); ok && local != nil {
		t.perAddr.LocalAddr = &net.TCPAddr{IP: slices.Clone(local.IP), Port: local.Port, Zone: local.Zone}
	}
	t.perAddr.Resolver = safeResolver(t.perAddr.Resolver)
	t.perAddr.Control, t.perAddr.ControlContext = nil, safeControl(t.perAddr.Control, t.perAddr.ControlContext)
	return t
}

type control = func(ctx context.Context, network, address string, c syscall.RawConn) error

// safeControl turns a panic, an exit or a hook that outlasts the dial into
// an error, since only an error makes package net close the new socket.
func safeControl(plain func(string, string, syscall.RawConn) error, hook control) control {
	if hook == nil && plain == nil {
		return nil
	}
	if hook == nil {
		hook = func(_ context.Context, network, address string, c syscall.RawConn) error {
			return plain(network, address, c)
		}
	}
	return func(ctx context.Context, network, address string, c syscall.RawConn) error {
		return socket.RunUntilDone(ctx, func() error { return hook(ctx, network, address, c) })
	}
}

// dial connects to one of the addresses of a host and port that g allows, and
// returns that address too.
func (t *tcpDialer) dial(ctx context.Context, hostPort string, g guard, pending *pendingAddrs) (net.Conn, netip.AddrPort, error) {
	if !t.deadline.IsZero() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, t.deadline)
		defer cancel()
	}
	if t.cancel != nil {
		var cancel context.CancelFunc
		ctx, cancel = withCancelChannel(ctx, t.cancel)
		defer cancel()
	}
	addrs, err := t.resolve(ctx, hostPort)
	if err != nil {
		return nil, netip.AddrPort{}, &net.OpError{Op: "dial", Net: "tcp", Err: err}
	}
	connect := func(ctx context.Context, addr netip.AddrPort) (net.Conn, error) {
		switch {
		case !addr.Addr().IsValid(): // the URL has a port and no host, which means this machine
			return dialAddr(ctx, &t.perAddr, "tcp", ":"+strconv.Itoa(int(addr.Port())))
		case g != nil && addr.Addr().WithZone("") == netip.IPv6Unspecified():
			// Over "tcp", package net would go on to 0.0.0.0, which the guard has not seen.
			return dialAddr(ctx, &t.perAddr, "tcp6", addr.String())
		}
		return dialAddr(ctx, &t.perAddr, "tcp", addr.String())
	}
	if len(addrs) > 1 {
		pending.history.sort(addrs)
		return (&race{guard: g, connect: connect, pending: pending}).run(ctx, addrs)
	}
	addr := addrs[0]
	if err := g.check(addr); err != nil {
		return nil, addr, err
	}
	pending.add(addr)
	conn, err := connect(ctx, addr)
	if err != nil {
		pending.dialFailed(ctx, addr, err)
	}
	return conn, addr, err
}

func withCancelChannel(ctx context.Context, signal <-chan struct{}) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	select {
	case <-signal:
		cancel()
	default:
		go func() {
			select {
			case <-signal:
				cancel()
			case <-ctx.Done():
			}
		}()
	}
	return ctx, cancel
}

// dialAddr dials an address that needs no lookup. It calls the Connect hooks
// itself: package net would lose the socket to a ConnectDone that does not return.
func dialAddr(ctx context.Context, dialer *net.Dialer, network, addr string) (net.Conn, error) {
	trace := traceOf(ctx)
	if ctx.Err() != nil {
		trace = &noHooks // no connect will be tried
	}
	if trace.ConnectStart != nil {
		trace.ConnectStart(network, addr)
	}
	c, err := dialer.DialContext(withoutConnectHooks(ctx), network, addr)
	switch {
	case trace.ConnectDone == nil:
		return c, err
	case err != nil:
		trace.ConnectDone(network, addr, err)
		return nil, err
	}
	err = closeOnError(ctx, c, func() error {
		trace.ConnectDone(network, addr, nil)
		return nil
	})
	if err != nil {
		return nil, &net.OpError{Op: "dial", Net: network, Addr: c.RemoteAddr(), Err: err}
	}
	return c, nil
}
