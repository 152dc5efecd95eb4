package silkpool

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
	"github.com/silkpool/silkpool/proxy"
)

type dialFunc = func(ctx context.Context, network, addr string) (net.Conn, error)

// dial is the opening of one connection: first hop, proxy handshake, TLS. Each
// step closes the connection if it fails, or if its context ends.
type dial struct {
	cfg *Config
	to  target
	tls *tls.ConnectionState // of the innermost session so far
}

func (d *dial) connect(ctx context.Context) (net.Conn, error) {
	if !d.to.proxied() {
		return d.firstHop(ctx, d.to.key.origin.Secure, d.cfg.TLSClientConfig)
	}
	if err := d.cfg.allowLiteral(d.to.key.origin); err != nil {
		return nil, err
	}
	c, err := d.firstHop(ctx, d.to.proxy.Secure(), d.cfg.ProxyTLSClientConfig)
	if err != nil {
		return nil, &net.OpError{Op: "proxyconnect", Net: "tcp", Err: err}
	}
	c, err = d.to.proxy.Handshake(ctx, c, d.to.originAddr(), proxy.ConnectOptions{
		Header:       d.cfg.ProxyConnectHeader,
		GetHeader:    d.cfg.GetProxyConnectHeader,
		OnResponse:   d.cfg.OnProxyConnectResponse,
		MaxHeadBytes: d.cfg.MaxResponseHeaderBytes,
	})
	if err != nil || !d.to.key.origin.Secure {
		return c, err
	}
	return d.secure(ctx, c, d.cfg.TLSClientConfig, d.to.host())
}

func (d *dial) firstHop(ctx context.Context, secure bool, tlsConfig *tls.Config) (net.Conn, error) {
	addr := d.to.firstHop()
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

func (d *dial) plain(ctx context.Context, addr string) (net.Conn, error) {
	var dialer net.Dialer
	switch {
	case d.to.unixPath != "":
		return dialer.DialContext(ctx, "unix", d.to.unixPath)
	case d.cfg.DialContext != nil:
		return callDialer(ctx, d.cfg.DialContext, addr, "DialContext")
	case d.cfg.AllowAddr != nil && !d.to.proxied():
		return d.guarded(ctx, addr)
	}
	return dialer.DialContext(ctx, "tcp", addr)
}

func callDialer(ctx context.Context, dialer dialFunc, addr, name string) (net.Conn, error) {
	c, err := dialer(ctx, "tcp", addr)
	if c == nil && err == nil {
		return nil, fmt.Errorf("net/http: Transport.%s hook returned (nil, nil)", name)
	}
	return c, err
}

func (d *dial) customTLS(ctx context.Context, addr string) (net.Conn, error) {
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

func (d *dial) secure(ctx context.Context, c net.Conn, config *tls.Config, host string) (net.Conn, error) {
	config = config.Clone()
	config.ServerName = cmp.Or(config.ServerName, host)
	session := socket.TLSClient(c, config)
	if err := d.handshake(ctx, session, d.cfg.TLSHandshakeTimeout); err != nil {
		return nil, err
	}
	return session, nil
}

// handshake completes session within timeout, if that is set.
func (d *dial) handshake(ctx context.Context, session *tls.Conn, timeout time.Duration) error {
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
