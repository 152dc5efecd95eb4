package dial

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"

	"github.com/silkpool/silkpool/internal/dial/custody"
)

// Link is an open connection, and what opening it has shown.
type Link struct {
	Conn net.Conn
	TLS  *tls.ConnectionState // of the innermost session; nil if there is none

	// Direct means that no proxy, Unix socket or DialTLSContext was involved.
	Direct bool
	// CertAsked means that the origin asked for a client certificate, in a
	// session that this package made.
	CertAsked bool
	// MayNeedH2 means that the caller's NextProtos had "h2", which was left out,
	// and that the server chose none of the others.
	MayNeedH2 bool
}

// Connect opens a connection to a target of this Router. Unless it succeeds, it
// leaves no socket open. A panic or a runtime.Goexit in the caller's code either
// passes through it or comes back as the error that package task makes of it.
func (r *Router) Connect(ctx context.Context, to Target) (Link, error) {
	d := opening{Router: r, to: to}
	if err := d.connect(ctx); err != nil {
		return Link{}, err
	}
	return d.link, nil
}

// opening is the way to one connection: first hop, proxy handshake, TLS. Each
// step closes the connection if it fails, or if its context ends.
type opening struct {
	*Router
	to     Target
	dialed net.Conn // as its dialer returned it; closing it ends every layer
	link   Link     // so far
}

func (d *opening) connect(ctx context.Context) error {
	origin := d.to.Key.Origin
	originTLS := cmp.Or(d.originTLS[origin], d.defaultTLS)
	if !d.to.Proxied() {
		return d.firstHop(ctx, origin.Secure, originTLS)
	}
	if err := d.guard.checkProxied(origin); err != nil {
		return err
	}
	via := d.to.proxy.route
	if err := d.firstHop(ctx, via.Secure(), d.proxyTLS); err != nil {
		return &net.OpError{Op: "proxyconnect", Net: "tcp", Err: err}
	}
	// The stream that Handshake returns is not used: it begins with whatever
	// followed the proxy's reply, and a TLS server never speaks first.
	if _, err := via.Handshake(ctx, d.link.Conn, d.to.originAddr(), d.cfg.Connect); err != nil || !origin.Secure {
		return err
	}
	dropUnread(d.link.Conn)
	return d.secure(ctx, originTLS, d.to.host())
}

// firstHop connects to the proxy, or to the origin if there is none.
func (d *opening) firstHop(ctx context.Context, secure bool, profile *tlsProfile) (err error) {
	addr := d.to.FirstHop()
	callersTLS := secure && d.cfg.DialTLSContext != nil && d.to.unixPath == ""
	switch {
	case d.to.unixPath != "":
		d.dialed, err = connectOnce(ctx, new(net.Dialer), "unix", d.to.unixPath)
	case callersTLS:
		d.dialed, err = callDialer(ctx, d.cfg.DialTLSContext, addr, "DialTLSContext")
	case d.cfg.DialContext != nil:
		d.dialed, err = callDialer(ctx, d.cfg.DialContext, addr, "DialContext")
	case d.to.Proxied():
		d.dialed, err = d.tcp.dial(ctx, addr, nil)
	default:
		d.dialed, err = d.tcp.dial(ctx, addr, d.guard)
	}
	d.link = Link{Conn: d.dialed, Direct: !d.to.Proxied() && d.to.unixPath == "" && !callersTLS}
	switch {
	case err != nil:
		return withALPNHint(err)
	case callersTLS:
		return d.adoptTLS(ctx)
	case secure:
		host, _, _ := net.SplitHostPort(addr)
		return d.secure(ctx, profile, host)
	}
	return nil
}

func callDialer(ctx context.Context, dialer Func, addr, field string) (net.Conn, error) {
	c, err := dialer(ctx, "tcp", addr)
	switch {
	case c == nil && err == nil:
		return nil, fmt.Errorf("net/http: Transport.%s hook returned (nil, nil)", field)
	case c != nil && err != nil:
		custody.Close(c)
		return nil, err
	}
	return c, err
}
