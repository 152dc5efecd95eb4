package silkpool

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"strconv"
	"syscall"
)

// guarded dials with Config.AllowAddr asked about each resolved address, just
// before the connect, so that DNS cannot change its answer in between.
func (d *dial) guarded(ctx context.Context, addr string) (net.Conn, error) {
	dialer := net.Dialer{Control: func(_, resolved string, _ syscall.RawConn) error {
		ap, _ := netip.ParseAddrPort(resolved)
		return d.allow(ap)
	}}
	c, err := dialer.DialContext(ctx, "tcp", addr)
	if denied, ok := errors.AsType[addrDeniedError](err); ok {
		return nil, denied
	}
	return c, err
}

// guardLiteral checks a proxied origin, if its address is known without DNS.
func (d *dial) guardLiteral() error {
	ip, err := netip.ParseAddr(d.to.key.origin.Host)
	if d.cfg.AllowAddr == nil || err != nil {
		return nil
	}
	port, err := strconv.ParseUint(d.to.key.origin.Port, 10, 16)
	if err != nil {
		return ErrAddrDenied
	}
	return d.allow(netip.AddrPortFrom(ip, uint16(port)))
}

// allow denies what is not an address without asking, such as ":80".
func (d *dial) allow(ap netip.AddrPort) error {
	ap = netip.AddrPortFrom(ap.Addr().Unmap(), ap.Port())
	if !ap.IsValid() || !d.cfg.AllowAddr(ap) {
		return addrDeniedError{ap}
	}
	return nil
}
