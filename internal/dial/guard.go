package dial

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"syscall"
)

// guarded dials with Config.AllowAddr asked about each resolved address, just
// before the connect, so that DNS cannot change its answer in between.
func (d *opening) guarded(ctx context.Context, addr string) (net.Conn, error) {
	dialer := net.Dialer{Control: func(_, resolved string, _ syscall.RawConn) error {
		ap, _ := netip.ParseAddrPort(resolved)
		return d.cfg.allow(ap)
	}}
	c, err := dialer.DialContext(ctx, "tcp", addr)
	if denied, ok := errors.AsType[DeniedError](err); ok {
		return nil, denied
	}
	return c, err
}

// allowLiteral checks a proxied origin, if its address is known without DNS.
func (c *Options) allowLiteral(origin Origin) error {
	if c.AllowAddr == nil {
		return nil
	}
	ip, err := netip.ParseAddr(origin.Host)
	if err != nil {
		return nil
	}
	port, err := strconv.ParseUint(origin.Port, 10, 16)
	if err != nil {
		return DeniedError{}
	}
	return c.allow(netip.AddrPortFrom(ip, uint16(port)))
}

// allowForwarded checks a request that names another host than its URL's, since
// a forward proxy goes where the request line says.
func (c *Options) allowForwarded(req *http.Request) error {
	if c.AllowAddr == nil {
		return nil
	}
	if req.URL.Opaque != "" {
		if named, err := url.Parse(req.URL.RequestURI()); err == nil && named.Host != "" {
			return c.allowLiteral(OriginOf(named))
		}
	}
	if req.Host == req.URL.Host {
		return nil
	}
	return c.allowLiteral(OriginOf(&url.URL{Host: req.Host}))
}

// allow denies what is not an address without asking, such as ":80".
func (c *Options) allow(ap netip.AddrPort) error {
	ap = netip.AddrPortFrom(ap.Addr().Unmap(), ap.Port())
	if !ap.IsValid() || !c.AllowAddr(ap) {
		return DeniedError{ap}
	}
	return nil
}

// DeniedError is a refusal by the guard. Its zero value is silkpool.ErrAddrDenied.
type DeniedError struct{ addr netip.AddrPort }

func (e DeniedError) Error() string {
	if !e.addr.IsValid() {
		return "silkpool: address denied by Config.AllowAddr"
	}
	return "silkpool: address " + e.addr.String() + " denied by Config.AllowAddr"
}
func (DeniedError) Is(target error) bool { return target == DeniedError{} }
func (DeniedError) ErrorType() string    { return "addr_denied" }
