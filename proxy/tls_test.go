package proxy_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"testing"

	"github.com/silkpool/silkpool/internal/test/testcert"
	"github.com/silkpool/silkpool/internal/test/wiretest"
)

func TestProxyTLSClientConfigKeepsTheClientCertificateFromTheProxy(t *testing.T) {
	for name, c := range map[string]struct {
		config      *tls.Config
		certificate int
		serverName  string
	}{
		"unset": {nil, 1, "named.origin.test"},
		"set":   {testcert.Client(), 0, ""},
	} {
		t.Run(name, func(t *testing.T) {
			var w recorder
			server := wiretest.ServeOn(t, wiretest.Listen(t), askingForCertificate(), w.httpProxy(established))
			cfg := through(t, urlOf("https", server, nil))
			cfg.TLSClientConfig.Certificates = testcert.Server().Certificates
			cfg.TLSClientConfig.ServerName = "named.origin.test"
			cfg.ProxyTLSClientConfig = c.config
			newClient(t, cfg).wantOK(secureOrigin)

			wantEqual(t, "certificates at the proxy", len(w.proxyTLS.only(t).PeerCertificates), c.certificate)
			wantEqual(t, "name at the proxy", w.proxyTLS.only(t).ServerName, c.serverName)
			wantEqual(t, "certificates at the origin", len(w.originTLS.only(t).PeerCertificates), 1)
			wantEqual(t, "name at the origin", w.originTLS.only(t).ServerName, "named.origin.test")
		})
	}
}

func TestAnUntrustedProxyIsSentNothing(t *testing.T) {
	for _, origin := range []string{plainOrigin, secureOrigin} {
		var w recorder
		cfg := through(t, urlOf("https", wiretest.ServeTLS(t, w.httpProxy(established)), credentials))
		cfg.ProxyTLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool()}
		err := newClient(t, cfg).wantFailure(origin)
		wantOp(t, err, "proxyconnect")
		if _, ok := errors.AsType[*tls.CertificateVerificationError](err); !ok || len(w.atProxy.all()) > 0 {
			t.Errorf("got %v, and the proxy saw %v", err, w.atProxy.all())
		}
	}
}

func TestTheOriginIsVerifiedWhateverTheProxysConfigTrusts(t *testing.T) {
	var w recorder
	cfg := through(t, urlOf("https", wiretest.ServeTLS(t, w.httpProxy(established)), credentials))
	cfg.ProxyTLSClientConfig = &tls.Config{InsecureSkipVerify: true}
	err := newClient(t, cfg).wantFailure("https://not-in-the-certificate.test/")
	if _, ok := err.(*tls.CertificateVerificationError); !ok {
		t.Errorf("got %#v, want a bare verification error", err)
	}
}

func TestDialTLSContextServesAnHTTPSProxyButNotTheOriginBehindOne(t *testing.T) {
	for scheme, want := range map[string]int{"https": 1, "http": 0} {
		var w recorder
		var dials record[string]
		server := httpProxies[scheme](t, w.httpProxy(established))
		cfg := through(t, urlOf(scheme, server, nil))
		cfg.DialTLSContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
			dials.add(addr)
			wantEqual(t, "address", addr, server.Addr)
			return (&tls.Dialer{Config: testcert.Client()}).DialContext(ctx, network, server.Addr)
		}
		wantEqual(t, "resp.TLS.ServerName", newClient(t, cfg).wantOK(secureOrigin).TLS.ServerName, "origin.test")
		wantEqual(t, "custom dials for "+scheme, len(dials.all()), want)
	}
}
