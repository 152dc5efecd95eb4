package dial

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http/httptrace"
	"time"

	"github.com/silkpool/silkpool/internal/httperr"
	"github.com/silkpool/silkpool/internal/socket"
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

// Connect opens a connection to a target of this Router.
func (r *Router) Connect(ctx context.Context, to Target) (Link, error) {
	d := opening{Router: r, to: to}
	c, err := d.connect(ctx)
	if err != nil {
		return Link{}, err
	}
	d.link.Conn = c
	d.link.Direct = !to.Proxied() && to.unixPath == "" && (!to.Key.Origin.Secure || r.cfg.DialTLSContext == nil)
	return d.link, nil
}

// opening is the way to one connection: first hop, proxy handshake, TLS. Each
// step closes the connection if it fails, or if its context ends.
type opening struct {
	*Router
	to   Target
	link Link
}

func (d *opening) connect(ctx context.Context) (net.Conn, error) {
	originTLS := cmp.Or(d.originTLS[d.to.Key.Origin], d.defaultTLS)
	if !d.to.Proxied() {
		return d.firstHop(ctx, d.to.Key.Origin.Secure, originTLS)
	}
	if err := d.cfg.allowLiteral(d.to.Key.Origin); err != nil {
		return nil, err
	}
	c, err := d.firstHop(ctx, d.to.proxy.Secure(), d.proxyTLS)
	if err != nil {
		return nil, &net.OpError{Op: "proxyconnect", Net: "tcp", Err: err}
	}
	c, err = d.to.proxy.Handshake(ctx, c, d.to.originAddr(), d.cfg.Connect)
	if err != nil || !d.to.Key.Origin.Secure {
		return c, err
	}
	return d.secure(ctx, c, originTLS, d.to.host())
}

func (d *opening) firstHop(ctx context.Context, secure bool, profile *tlsProfile) (net.Conn, error) {
	addr := d.to.FirstHop()
	if secure && d.cfg.DialTLSContext != nil && d.to.unixPath == "" {
		return d.customTLS(ctx, addr)
	}
	c, err := d.plain(ctx, addr)
	if err != nil || !secure {
		return c, err
	}
	host, _, _ := net.SplitHostPort(addr)
	return d.secure(ctx, c, profile, host)
}

func (d *opening) plain(ctx context.Context, addr string) (net.Conn, error) {
	switch {
	case d.to.unixPath != "":
		return new(net.Dialer).DialContext(ctx, "unix", d.to.unixPath)
	case d.cfg.DialContext != nil:
		return callDialer(ctx, d.cfg.DialContext, addr, "DialContext")
	case d.cfg.AllowAddr != nil && !d.to.Proxied():
		return d.guarded(ctx, addr)
	}
	return d.cfg.Dialer.DialContext(ctx, "tcp", addr)
}

func callDialer(ctx context.Context, dialer Func, addr, name string) (net.Conn, error) {
	c, err := dialer(ctx, "tcp", addr)
	if c == nil && err == nil {
		return nil, fmt.Errorf("net/http: Transport.%s hook returned (nil, nil)", name)
	}
	return c, err
}

func (d *opening) customTLS(ctx context.Context, addr string) (net.Conn, error) {
	c, err := callDialer(ctx, d.cfg.DialTLSContext, addr, "DialTLSContext")
	if err != nil {
		return nil, err
	}
	if session, ok := c.(*tls.Conn); ok {
		if err := d.handshake(ctx, session, 0); err != nil {
			return nil, err
		}
	}
	if session, ok := c.(interface{ ConnectionState() tls.ConnectionState }); ok && session.ConnectionState().NegotiatedProtocol == "h2" {
		c.Close()
		return nil, errors.New(`silkpool: DialTLSContext negotiated "h2", but only HTTP/1 is spoken: set its NextProtos to "http/1.1"`)
	}
	return c, nil
}

func (d *opening) secure(ctx context.Context, c net.Conn, profile *tlsProfile, host string) (net.Conn, error) {
	config := profile.sessionConfig(host, d.to.Key.Partition)
	var certAsked bool
	config.GetClientCertificate = func(request *tls.CertificateRequestInfo) (*tls.Certificate, error) {
		certAsked = true
		return profile.clientCertificate(request)
	}
	session := socket.TLSClient(c, config)
	if err := d.handshake(ctx, session, d.cfg.TLSHandshakeTimeout); err != nil {
		return nil, err
	}
	d.link.CertAsked = certAsked && profile != d.proxyTLS
	d.link.MayNeedH2 = profile.wantedH2 && d.link.TLS.NegotiatedProtocol == ""
	return session, nil
}

// handshake completes session within timeout, if that is set.
func (d *opening) handshake(ctx context.Context, session *tls.Conn, timeout time.Duration) error {
	trace := cmp.Or(httptrace.ContextClientTrace(ctx), &httptrace.ClientTrace{})
	if trace.TLSHandshakeStart != nil {
		trace.TLSHandshakeStart()
	}
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, timeout, httperr.ErrHandshakeTimeout)
		defer cancel()
	}
	var state tls.ConnectionState
	err := session.HandshakeContext(ctx)
	if err == nil {
		state = session.ConnectionState()
		d.link.TLS = &state
	} else {
		session.NetConn().Close()
		err = cmp.Or(context.Cause(ctx), err)
	}
	if trace.TLSHandshakeDone != nil {
		trace.TLSHandshakeDone(state, err)
	}
	return err
}
