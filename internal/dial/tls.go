package dial

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"time"

	"github.com/silkpool/silkpool/internal/dial/custody"
	"github.com/silkpool/silkpool/internal/httperr"
	"github.com/silkpool/silkpool/internal/socket"
)

var errNegotiatedH2 = errors.New(`silkpool: DialTLSContext negotiated "h2", but silkpool speaks HTTP/1 only: set its NextProtos to "http/1.1"`)

// secure adds a TLS session of our own to the link.
func (d *opening) secure(ctx context.Context, profile *tlsProfile, host string) error {
	var (
		beneath   = d.link.Conn
		config    = profile.sessionConfig(host, d.to.Key.Partition)
		session   *tls.Conn
		certAsked bool
	)
	err := d.handshake(ctx, d.cfg.TLSHandshakeTimeout, func(ctx context.Context) (tls.ConnectionState, error) {
		// The session keeps its config, which must not keep the request's context.
		hookCtx := ctx
		defer func() { hookCtx = context.Background() }()
		config.GetClientCertificate = func(request *tls.CertificateRequestInfo) (*tls.Certificate, error) {
			certAsked = true
			return profile.clientCertificate(hookCtx, request)
		}
		session = socket.TLSClient(beneath, config)
		err := session.HandshakeContext(endless{ctx})
		return session.ConnectionState(), err
	})
	if err != nil {
		return err
	}
	d.link.Conn = session
	d.link.CertAsked = certAsked && profile != d.proxyTLS
	d.link.MayNeedH2 = profile.wantedH2 && d.link.TLS.NegotiatedProtocol == ""
	return nil
}

// adoptTLS completes and records the session that DialTLSContext returned, if
// its type shows one.
func (d *opening) adoptTLS(ctx context.Context) error {
	session, ok := d.dialed.(interface{ ConnectionState() tls.ConnectionState })
	if !ok {
		return nil
	}
	err := d.handshake(ctx, 0, func(ctx context.Context) (tls.ConnectionState, error) {
		if shaker, ok := session.(interface{ HandshakeContext(context.Context) error }); ok {
			if layer, ok := session.(interface{ NetConn() net.Conn }); ok && !fromPackageNet(layer.NetConn()) {
				ctx = endless{ctx}
			}
			if err := shaker.HandshakeContext(ctx); err != nil {
				return tls.ConnectionState{}, err
			}
		}
		return session.ConnectionState(), nil
	})
	if err == nil && d.link.TLS.NegotiatedProtocol == "h2" {
		custody.Close(d.dialed)
		return errNegotiatedH2
	}
	return err
}

// handshake runs shake between the trace's hooks, within timeout if that is set.
func (d *opening) handshake(ctx context.Context, timeout time.Duration, shake func(context.Context) (tls.ConnectionState, error)) error {
	trace := traceOf(ctx)
	if trace.TLSHandshakeStart != nil {
		if err := custody.Notify(ctx, d.dialed, trace.TLSHandshakeStart); err != nil {
			if trace.TLSHandshakeDone != nil && !custody.Crashed(err) {
				trace.TLSHandshakeDone(tls.ConnectionState{}, err) // or a tracer's span never ends
			}
			return err
		}
	}
	bounded := ctx
	if timeout > 0 {
		var cancel context.CancelFunc
		bounded, cancel = context.WithTimeoutCause(ctx, timeout, httperr.ErrHandshakeTimeout)
		defer cancel()
	}
	state := new(tls.ConnectionState)
	err := withALPNHint(custody.Run(bounded, d.dialed, func() (err error) {
		*state, err = shake(bounded)
		return err
	}))
	d.link.TLS = state
	switch {
	case trace.TLSHandshakeDone == nil:
		return err
	case err != nil:
		trace.TLSHandshakeDone(tls.ConnectionState{}, err)
		return err
	}
	return custody.Notify(ctx, d.dialed, func() { trace.TLSHandshakeDone(*state, nil) })
}

// endless hides the end of a context from crypto/tls, which would answer it by
// calling the connection's Close on a goroutine where a panic is fatal. Package
// custody closes the connection instead.
type endless struct{ context.Context }

func (endless) Done() <-chan struct{} { return nil }
func (endless) Err() error            { return nil }

// fromPackageNet reports whether the methods of c run none of the caller's code.
func fromPackageNet(c net.Conn) bool {
	switch c.(type) {
	case *net.TCPConn, *net.UDPConn, *net.UnixConn:
		return true
	}
	return false
}

// withALPNHint explains the alert of a server that accepts none of our protocols.
func withALPNHint(err error) error {
	const noApplicationProtocol = tls.AlertError(120)
	// crypto/tls keeps the type of a received alert private, so only its text tells.
	alert, ok := errors.AsType[*net.OpError](err)
	if !ok || alert.Op != "remote error" || alert.Err == nil || alert.Err.Error() != noApplicationProtocol.Error() {
		return err
	}
	return noProtocolError{err}
}

// noProtocolError is a net.Error, like the alert that it wraps.
type noProtocolError struct{ alert error }

func (e noProtocolError) Error() string {
	return e.alert.Error() + "; the server may require HTTP/2, and silkpool speaks HTTP/1 only"
}
func (e noProtocolError) Unwrap() error { return e.alert }
func (noProtocolError) Timeout() bool   { return false }
func (noProtocolError) Temporary() bool { return false }
