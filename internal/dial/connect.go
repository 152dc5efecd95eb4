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
}

// Connect opens a connection to a target of this Router.
func (r *Router) Connect(ctx context.Context, to Target) (Link, error) {
	d := opening{cfg: &r.cfg, to: to}
	c, err := d.connect(ctx)
	return Link{Conn: c, TLS: d.tls}, err
}

// opening is the way to one connection: first hop, proxy handshake, TLS. Each
// step closes the connection if it fails, or if its context ends.
type opening struct {
	cfg *Options
	to  Target
	tls *tls.ConnectionState // of the innermost session so far
}

func (d *opening) connect(ctx context.Context) (net.Conn, error) {
	if !d.to.Proxied() {
		return d.firstHop(ctx, d.to.Key.Origin.Secure, d.cfg.TLSClientConfig)
	}
	if err := d.cfg.allowLiteral(d.to.Key.Origin); err != nil {
		return nil, err
	}
	c, err := d.firstHop(ctx, d.to.proxy.Secure(), d.cfg.ProxyTLSClientConfig)
	if err != nil {
		return nil, &net.OpError{Op: "proxyconnect", Net: "tcp", Err: err}
	}
	c, err = d.to.proxy.Handshake(ctx, c, d.to.originAddr(), d.cfg.Connect)
	if err != nil || !d.to.Key.Origin.Secure {
		return c, err
	}
	return d.secure(ctx, c, d.cfg.TLSClientConfig, d.to.host())
}

func (d *opening) firstHop(ctx context.Context, secure bool, tlsConfig *tls.Config) (net.Conn, error) {
	addr := d.to.FirstHop()
	if secure && d.cfg.DialTLSContext != nil && d.to.unixPath == "" {
		return d.customTLS(ctx, addr)
	}
	c, err := d.plain(ctx, addr)
	if err != nil || !secure {
		return c, err
	}
	host, _, _ := net.SplitHostPort(addr)
	return d.secure(ctx, c, tlsConfig, host)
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

func (d *opening) secure(ctx context.Context, c net.Conn, config *tls.Config, host string) (net.Conn, error) {
	config = config.Clone()
	config.ServerName = cmp.Or(config.ServerName, host)
	session := socket.TLSClient(c, config)
	if err := d.handshake(ctx, session, d.cfg.TLSHandshakeTimeout); err != nil {
		return nil, err
	}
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
		d.tls = &state
	} else {
		session.NetConn().Close()
		err = cmp.Or(context.Cause(ctx), err)
	}
	if trace.TLSHandshakeDone != nil {
		trace.TLSHandshakeDone(state, err)
	}
	return err
}
