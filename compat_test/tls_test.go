package compat_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"testing"

	"github.com/silkpool/silkpool/internal/test/testcert"
)

var https = scheme("https")

// overTLS notes the handshake, then answers with "ok". adjust may be nil.
func overTLS(adjust func(*tls.Config)) func(*peer) {
	return func(p *peer) {
		config := testcert.Server()
		config.SetSessionTicketKeys([][32]byte{{1}})
		if adjust != nil {
			adjust(config)
		}
		layer := p.startTLS(config)
		if layer.Handshake() != nil {
			p.Conn.Conn = p.Raw
			p.record()
			p.AwaitClose() // closing now could turn the alert into a reset
			p.wire.Reset()
			return
		}
		p.annotate("TLS for %q with %d certificates", layer.ConnectionState().ServerName, len(layer.ConnectionState().PeerCertificates))
		answerOK(p)
	}
}

func clientTLS(adjust func(*tls.Config)) func(*http.Transport) {
	return func(t *http.Transport) { adjust(t.TLSClientConfig) }
}

// dialOwnTLS has DialTLSContext return wrap's version of a session that has yet to shake hands.
func dialOwnTLS(wrap func(*tls.Conn) net.Conn) func(*http.Transport) {
	return func(t *http.Transport) {
		config := testcert.Client()
		config.ServerName, config.NextProtos = "own.origin.test", []string{"h2", "http/1.1"}
		t.DialTLSContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
			c, err := t.DialContext(ctx, network, addr)
			if err != nil {
				return nil, err
			}
			return wrap(tls.Client(c, config)), nil
		}
	}
}

func asItIs(c *tls.Conn) net.Conn { return c }

func TestTLSIsTheSame(t *testing.T) {
	secure := func(name string, tune func(*http.Transport), serve func(*peer), shows string, edits ...edit) scenario {
		return scenario{name: name, plain: true, tune: tune, serve: serve, act: twice("GET", nil, append(edits, https)...), shows: shows}
	}
	usual := overTLS(nil)
	wantsCertificate := overTLS(func(c *tls.Config) { c.ClientAuth = tls.RequireAnyClientCert })
	notTLS := func(p *peer) {
		p.Raw.Read(make([]byte, 16<<10)) // the whole hello, or a net.Pipe would block both ends
		p.Send("HTTP/1.1 400 Bad Request\r\n\r\n")
		p.AwaitClose()
		p.wire.Reset()
	}
	silent := func(p *peer) { p.AwaitClose(); p.wire.Reset() }
	refusedCertificate := secure("client certificate refused", nil, wantsCertificate, "certificate required [as:*net.OpError]")
	refusedCertificate.racy = true
	wrappedSession := secure("DialTLSContext of another type", dialOwnTLS(func(c *tls.Conn) net.Conn { return embed(c) }), usual, "tls=nil…"+reused)
	wrappedSession.needs = staysWritable // TLS does not pass an empty Write on
	slowHandshake := secure("handshake timeout", func(t *http.Transport) { t.TLSHandshakeTimeout = brief }, silent, "net/http: TLS handshake timeout [timeout temporary]")
	compare(t, []scenario{
		secure("name without its port", nil, usual, `<TLS for "origin.test"`, urlHost("origin.test:8443")),
		secure("Request.Host is not the name", nil, usual, `<TLS for "origin.test"`, hostField("other.test")),
		secure("IDN name", nil, usual, `<TLS for "xn--bcher-kva.origin.test"`, urlHost("bücher.origin.test")),
		secure("IPv6 literal", nil, usual, gotOK+`…<TLS for ""`, urlHost("[::1]")),
		secure("configured name", clientTLS(func(c *tls.Config) { c.ServerName = "localhost" }), usual, `<TLS for "localhost"`),
		secure("TLS 1.2", clientTLS(func(c *tls.Config) { c.MaxVersion = tls.VersionTLS12 }), usual, "tls=(TLS 1.2…"+reused),
		secure("resumption", clientTLS(func(c *tls.Config) { c.ClientSessionCache = tls.NewLRUClientSessionCache(1) }), usual, "resumed=false…resumed=true", closing),
		secure("client certificate", clientTLS(func(c *tls.Config) { c.Certificates = testcert.Server().Certificates }), wantsCertificate, "with 1 certificates"),
		refusedCertificate,
		secure("unknown authority", clientTLS(func(c *tls.Config) { c.RootCAs = x509.NewCertPool() }), usual, "type:*tls.CertificateVerificationError as:x509.UnknownAuthorityError"),
		secure("wrong name", nil, usual, "type:*tls.CertificateVerificationError as:x509.HostnameError", urlHost("other.test")),
		secure("the caller's check", clientTLS(func(c *tls.Config) { c.VerifyConnection = func(tls.ConnectionState) error { return errMine } }), usual, "[==errMine]"),
		secure("no common version", clientTLS(func(c *tls.Config) { c.MinVersion = tls.VersionTLS13 }),
			overTLS(func(c *tls.Config) { c.MaxVersion = tls.VersionTLS12 }), "protocol version not supported"),
		secure("plain server", nil, notTLS, "type:tls.RecordHeaderError"),
		{name: "plain server, through Client", plain: true, serve: notTLS, act: func(s *session) { s.do(0, s.request("GET", nil, https)) }, shows: "is:ErrSchemeMismatch"},
		slowHandshake,
		secure("DialTLSContext", dialOwnTLS(asItIs), usual, `name="own.origin.test" complete=true…`+reused),
		wrappedSession,
		{name: "DialTLSContext is not for http", plain: true, tune: dialOwnTLS(asItIs), shows: "tls=nil…" + gotOK},
		{name: "no close_notify", serve: func(p *peer) { answerAndClose(status200 + "\r\nok")(p); p.socket.Close() }, shows: gotOK},
		{name: "one state for a connection", plain: true, serve: usual, shows: "shared: true", act: func(s *session) {
			first := s.open(s.request("GET", nil, https))
			s.finish(first)
			second := s.open(s.request("GET", nil, https))
			s.finish(second)
			s.note("shared: %t", first.TLS == second.TLS)
		}},
	})
}
