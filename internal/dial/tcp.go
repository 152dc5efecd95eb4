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

	"github.com/silkpool/silkpool/internal/dial/custody"
)

// tcpDialer does the work of a net.Dialer, but resolves names and chooses among
// their addresses itself. net.Dialer lets a silent address use up the time of
// the others in its family, and has no place for a guard on wasm.
type tcpDialer struct {
	each net.Dialer // for one address

	// These span the lookup and all addresses.
	deadline time.Time
	cancel   <-chan struct{}
}

func newTCPDialer(given *net.Dialer) *tcpDialer {
	t := &tcpDialer{each: *cmp.Or(given, new(net.Dialer))}
	t.deadline, t.each.Deadline = t.each.Deadline, time.Time{}
	//lint:ignore SA1019 a caller's Dialer may still use it
	t.cancel, t.each.Cancel = t.each.Cancel, nil
	if local, ok := t.each.LocalAddr.(*net.TCPAddr); ok && local != nil {
		t.each.LocalAddr = &net.TCPAddr{IP: slices.Clone(local.IP), Port: local.Port, Zone: local.Zone}
	}
	t.each.Resolver = containedResolver(t.each.Resolver)
	t.each.Control, t.each.ControlContext = nil, containedControl(t.each.Control, t.each.ControlContext)
	return t
}

type control = func(ctx context.Context, network, address string, c syscall.RawConn) error

// containedControl turns a panic, an exit or a hook that outlasts the dial into
// an error, since only an error makes package net close the new socket.
func containedControl(plain func(string, string, syscall.RawConn) error, hook control) control {
	if hook == nil && plain == nil {
		return nil
	}
	if hook == nil {
		hook = func(_ context.Context, network, address string, c syscall.RawConn) error {
			return plain(network, address, c)
		}
	}
	return func(ctx context.Context, network, address string, c syscall.RawConn) error {
		return custody.Call(ctx, func() error { return hook(ctx, network, address, c) })
	}
}

// dial connects to one of the addresses of a host and port that g allows.
func (t *tcpDialer) dial(ctx context.Context, hostPort string, g guard) (net.Conn, error) {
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
		return nil, &net.OpError{Op: "dial", Net: "tcp", Err: err}
	}
	connect := func(ctx context.Context, addr netip.AddrPort) (net.Conn, error) {
		switch {
		case !addr.Addr().IsValid(): // the URL has a port and no host, which means this machine
			return connectOnce(ctx, &t.each, "tcp", ":"+strconv.Itoa(int(addr.Port())))
		case g != nil && addr.Addr().WithZone("") == netip.IPv6Unspecified():
			// Over "tcp", package net would go on to 0.0.0.0, which the guard has not seen.
			return connectOnce(ctx, &t.each, "tcp6", addr.String())
		}
		return connectOnce(ctx, &t.each, "tcp", addr.String())
	}
	if len(addrs) > 1 {
		return (&race{waiting: addrs, guard: g, connect: connect}).run(ctx)
	}
	if err := g.check(addrs[0]); err != nil {
		return nil, err
	}
	return connect(ctx, addrs[0])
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

// connectOnce dials an address that needs no lookup. It calls the Connect hooks
// itself: package net would lose the socket to a ConnectDone that does not return.
func connectOnce(ctx context.Context, dialer *net.Dialer, network, addr string) (net.Conn, error) {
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
	if err := custody.Notify(ctx, c, func() { trace.ConnectDone(network, addr, nil) }); err != nil {
		return nil, &net.OpError{Op: "dial", Net: network, Addr: c.RemoteAddr(), Err: err}
	}
	return c, nil
}
