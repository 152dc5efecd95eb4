package dial

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"time"

	"github.com/silkpool/silkpool/internal/httperr"
	"github.com/silkpool/silkpool/internal/socket"
)

var errNegotiatedH2 = errors.New(`silkpool: DialTLSContext negotiated "h2", but silkpool speaks HTTP/1 only: set its NextProtos to "http/1.1"`)

// tlsSession is a connection whose type shows that it speaks TLS.
type tlsSession interface{ ConnectionState() tls.ConnectionState }

// addTLS starts a TLS session of our own on the link.
func (a *Attempt) addTLS(ctx context.Context, profile *tlsProfile, host string) error {
	// The session keeps its config, so the hook below must let go of the Attempt
	// and of the request's context once the handshake is over.
	hookCtx, pending := ctx, &a.pending
	defer func() { hookCtx, pending = context.Background(), nil }()
	certAsked := false
	config := profile.sessionConfig(host, a.to.Key)
	config.GetClientCertificate = func(request *tls.CertificateRequestInfo) (*tls.Certificate, error) {
		certAsked = true
		cert, err := profile.clientCertificate(hookCtx, request)
		if err != nil && pending != nil && hookCtx.Err() == nil {
			pending.clear() // the caller's hook has failed, not the address
		}
		return cert, err
	}
	session := socket.TLSClient(a.link.Conn, config)
	err := a.traceHandshake(ctx, a.router.cfg.TLSHandshakeTimeout, session, func() error {
		return session.HandshakeContext(neverDone{ctx})
	})
	if err != nil {
		return err
	}
	a.link.Conn = session
	a.link.CertAsked = certAsked && profile != a.router.proxyTLS
	a.link.MayNeedH2 = profile.wantedH2 && a.link.TLS.NegotiatedProtocol == ""
	return nil
}

// adoptTLS completes and records the session that DialTLSContext returned, if
// its type shows one.
func (a *Attempt) adoptTLS(ctx context.Context) error {
	session, ok := a.link.Conn.(tlsSession)
	if !ok {
		return nil
	}
	err := a.traceHandshake(ctx, 0, session, func() error { return finishHandshake(ctx, session) })
	if err == nil && a.link.TLS.NegotiatedProtocol == "h2" {
		return errNegotiatedH2
	}
	return err
}

// finishHiddenTLS completes a session that DialContext returned for a plain URL or
// proxy. Left to the first Write, the handshake would deadlock: that Write runs
// inside the socket's RawConn.Read. net/http knows nothing of such a session, so
// it gets no trace hooks, no TLSHandshakeTimeout and no Response.TLS.
func (a *Attempt) finishHiddenTLS(ctx context.Context) error {
	session, ok := a.link.Conn.(*tls.Conn)
	if !ok || a.link.TLS != nil {
		return nil
	}
	return finishHandshake(ctx, session)
}

// finishHandshake completes the handshake of a session that a dialer made.
func finishHandshake(ctx context.Context, session tlsSession) error {
	client, ok := session.(interface{ HandshakeContext(context.Context) error })
	if !ok {
		return nil
	}
	if layer, ok := session.(interface{ NetConn() net.Conn }); ok && !fromPackageNet(layer.NetConn()) {
		ctx = neverDone{ctx}
	}
	return client.HandshakeContext(ctx)
}

// traceHandshake runs a session's handshake between the trace's hooks, within
// timeout if that is set. It leaves the report of a failure to tlsFailed, because
// this goroutine may stay blocked in the caller's code.
func (a *Attempt) traceHandshake(ctx context.Context, timeout time.Duration, session tlsSession, handshake func() error) error {
	trace := traceOf(ctx)
	a.inTLS.Store(true)
	if ctx.Err() != nil && a.inTLS.Swap(false) { // neither hook will be called
		return context.Cause(ctx)
	}
	if trace.TLSHandshakeStart != nil {
		trace.TLSHandshakeStart()
	}
	if err := a.abortAfter(timeout, handshake); err != nil {
		return withALPNHint(err)
	}
	a.link.TLS = new(session.ConnectionState())
	if ctx.Err() != nil || !a.inTLS.Swap(false) {
		return context.Cause(ctx)
	}
	a.pending.clear()
	if trace.TLSHandshakeDone != nil {
		trace.TLSHandshakeDone(*a.link.TLS, nil)
	}
	return nil
}

// abortAfter makes Connect fail if handshake outlasts timeout. Zero means no limit.
func (a *Attempt) abortAfter(timeout time.Duration, handshake func() error) (err error) {
	if timeout > 0 {
		timer := time.AfterFunc(timeout, func() { a.abort(httperr.ErrHandshakeTimeout) })
		defer func() {
			if !timer.Stop() {
				err = httperr.ErrHandshakeTimeout
			}
		}()
	}
	return handshake()
}

// tlsFailed tells History and the trace that err has ended a TLS handshake, and
// returns the error for Connect.
func (a *Attempt) tlsFailed(ctx context.Context, err error) error {
	if ctx.Err() == nil && !crashed(err) {
		a.pending.failOlderThan(0)
	}
	done := traceOf(ctx).TLSHandshakeDone
	if done == nil {
		return err
	}
	hookErr := socket.RunUntilDone(ctx, func() error {
		done(tls.ConnectionState{}, err)
		return nil
	})
	if crashed(hookErr) {
		return hookErr
	}
	return err
}

// neverDone hides the end of a context from crypto/tls, which would call the
// connection's Close on a goroutine where a panic ends the process. closeOnError
// closes the connection instead. Unlike context.WithoutCancel, it keeps the deadline.
type neverDone struct{ context.Context }

func (neverDone) Done() <-chan struct{} { return nil }
func (neverDone) Err() error            { return nil }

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
	return httperr.WithHint(err, "; the server may require HTTP/2, and silkpool speaks HTTP/1 only")
}
