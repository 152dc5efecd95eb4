package dial

import (
	"context"
	"crypto/tls"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"testing"

	"github.com/silkpool/silkpool/internal/test/testcert"
	"github.com/silkpool/silkpool/internal/test/wait"
	"github.com/silkpool/silkpool/internal/test/wiretest"
)

func caching(cache tls.ClientSessionCache) *tls.Config {
	c := testcert.Client()
	c.ClientSessionCache = cache
	return c
}

func TestPartitionsShareNoSession(t *testing.T) {
	server := wiretest.ServeTLS(t, replyOK)
	config := caching(tls.NewLRUClientSessionCache(0))
	direct := NewRouter(Options{TLSClientConfig: config})
	proxied := NewRouter(Options{ProxyTLSClientConfig: caching(tls.NewLRUClientSessionCache(0)), Proxy: http.ProxyURL(parseURL(t, server.URL))})
	for url, r := range map[string]*Router{server.URL: direct, "http://origin.test": proxied} {
		for _, resumes := range []bool{false, true} {
			for _, partition := range []string{"a", "", "b", `a" "`, "a "} {
				if got := visit(t, r, url, partition).TLS.DidResume; got != resumes {
					t.Errorf("%s, partition %q: resumed = %v", url, partition, got)
				}
			}
		}
	}
}

func TestOriginWithItsOwnConfigSharesNoSession(t *testing.T) {
	sameTickets := func(c *tls.Config) { c.SetSessionTicketKeys([][32]byte{{1}}) }
	a, b, other := serveTLS(t, sameTickets, replyOK).URL, serveTLS(t, sameTickets, replyOK).URL, serveTLS(t, sameTickets, replyOK).URL
	for _, order := range [][]string{{a, b, other}, {other, b, a}} {
		config := caching(tls.NewLRUClientSessionCache(0))
		r := NewRouter(Options{TLSClientConfig: config, OriginTLS: map[Origin]*tls.Config{
			OriginOf(parseURL(t, a)): config, OriginOf(parseURL(t, b)): config,
		}})
		for _, resumes := range []bool{false, true} {
			for i, url := range order {
				if got := visit(t, r, url, "").TLS.DidResume; got != resumes {
					t.Errorf("origin %d: resumed = %v", i, got)
				}
			}
		}
	}
}

func TestUnscopedSessionsKeepTheirKey(t *testing.T) {
	cache := tls.NewLRUClientSessionCache(0)
	visit(t, NewRouter(Options{TLSClientConfig: caching(cache)}), wiretest.ServeTLS(t, replyOK).URL, "")
	if _, ok := cache.Get("127.0.0.1"); !ok {
		t.Error("no session under the server's name")
	}
}

func TestOriginConfigIsFrozenAndKeptFromTheProxy(t *testing.T) {
	origin := testcert.Server()
	origin.ClientAuth = tls.RequireAnyClientCert
	proxy := serveTLS(t, askForCert, func(c *wiretest.Conn) {
		c.R.Peek(1)
		if len(c.Conn.(*tls.Conn).ConnectionState().PeerCertificates) > 0 {
			t.Error("the proxy saw the origin's client certificate")
		}
		tunnelToSelf(tunnelOpen, origin)(c)
	})
	own := testcert.Client()
	own.Certificates = testcert.Server().Certificates
	configs := map[Origin]*tls.Config{OriginOf(parseURL(t, proxy.URL)): own}
	r := NewRouter(Options{OriginTLS: configs, ProxyTLSClientConfig: testcert.Client(), Proxy: http.ProxyURL(parseURL(t, proxy.URL))})
	own.Certificates[0], own.RootCAs = tls.Certificate{}, nil
	clear(configs)
	if link := visit(t, r, proxy.URL, ""); !link.CertAsked || link.Direct {
		t.Errorf("CertAsked = %v, Direct = %v", link.CertAsked, link.Direct)
	}
}

func TestLinkTellsWhatTheOpeningShowed(t *testing.T) {
	plain, secure, asking := wiretest.Serve(t, replyOK), wiretest.ServeTLS(t, replyOK), serveTLS(t, askForCert, replyOK)
	alpn := serveTLS(t, func(c *tls.Config) { c.NextProtos = []string{"http/1.1"} }, replyOK)
	client, withH2 := testcert.Client(), testcert.Client()
	withH2.NextProtos = []string{"h2"}
	dialTLS := (&tls.Dialer{Config: client}).DialContext
	for name, c := range map[string]struct {
		url  string
		opts Options
		want Link
	}{
		"plain":               {plain.URL, Options{DialTLSContext: dialTLS}, Link{Direct: true}},
		"TLS":                 {secure.URL, Options{TLSClientConfig: client}, Link{Direct: true}},
		"origin asks":         {asking.URL, Options{TLSClientConfig: client}, Link{Direct: true, CertAsked: true}},
		"DialTLSContext":      {asking.URL, Options{DialTLSContext: dialTLS}, Link{}},
		"proxy asks":          {plain.URL, Options{ProxyTLSClientConfig: client, Proxy: http.ProxyURL(parseURL(t, asking.URL))}, Link{}},
		"h2, none chosen":     {secure.URL, Options{TLSClientConfig: withH2}, Link{Direct: true, MayNeedH2: true}},
		"h2, http/1.1 chosen": {alpn.URL, Options{TLSClientConfig: withH2}, Link{Direct: true}},
	} {
		got := visit(t, NewRouter(c.opts), c.url, "")
		got.Conn, got.TLS, got.Addr = nil, nil, netip.AddrPort{}
		if got != c.want {
			t.Errorf("%s: %+v", name, got)
		}
	}
}

func TestClientCertificateIsChosenAsByCryptoTLS(t *testing.T) {
	good := testcert.Server().Certificates[0]
	unfit := good
	unfit.SupportedSignatureAlgorithms = []tls.SignatureScheme{tls.PKCS1WithSHA1}
	server := serveTLS(t, func(c *tls.Config) { c.ClientAuth = tls.RequireAnyClientCert }, replyOK)
	config := testcert.Client()
	config.Certificates = []tls.Certificate{unfit, good}
	visit(t, NewRouter(Options{TLSClientConfig: config}), server.URL, "")

	type tenant struct{}
	var seen string
	config.GetClientCertificate = func(request *tls.CertificateRequestInfo) (*tls.Certificate, error) {
		seen, _ = request.Context().Value(tenant{}).(string)
		return &good, nil
	}
	r := NewRouter(Options{TLSClientConfig: config})
	link, err := connect(context.WithValue(t.Context(), tenant{}, "a"), r, route(t, r, server.URL))
	if err != nil || seen != "a" || !link.CertAsked {
		t.Fatalf("error %v, tenant %q, CertAsked %v", err, seen, link.CertAsked)
	}
	link.Conn.Close()
}

func TestALPNOffersTheCallersProtocolsWithoutH2(t *testing.T) {
	offered := make(chan []string, 1)
	server := serveTLS(t, func(c *tls.Config) {
		c.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			offered <- hello.SupportedProtos
			return nil, nil
		}
	}, replyOK)
	for _, c := range []struct{ given, want []string }{
		{nil, []string{"http/1.1"}},
		{[]string{"h2", "http/1.1"}, []string{"http/1.1"}},
		{[]string{"h2", "mesh", "edge"}, []string{"mesh", "edge", "http/1.1"}},
	} {
		config := testcert.Client()
		config.NextProtos = slices.Clone(c.given)
		visit(t, NewRouter(Options{TLSClientConfig: config}), server.URL, "")
		if got := wait.Receive(t, offered); !slices.Equal(got, c.want) || !slices.Equal(config.NextProtos, c.given) {
			t.Errorf("%q: offered %q, and the caller's became %q", c.given, got, config.NextProtos)
		}
	}
}

func TestGenerationsShareNoSession(t *testing.T) {
	server := wiretest.ServeTLS(t, replyOK)
	for url, proxy := range map[string]*url.URL{server.URL: nil, "http://origin.test": parseURL(t, server.URL)} {
		config := caching(tls.NewLRUClientSessionCache(0))
		for _, resumes := range []bool{false, true} {
			for _, generation := range []uint64{0, 1, 1 << 63} {
				r := NewRouter(Options{Generation: generation, TLSClientConfig: config, ProxyTLSClientConfig: config, Proxy: http.ProxyURL(proxy)})
				if got := route(t, r, url).Key.Generation; got != generation {
					t.Errorf("the key has generation %d, want %d", got, generation)
				}
				if got := visit(t, r, url, "").TLS.DidResume; got != resumes {
					t.Errorf("%s, generation %d: resumed = %v", url, generation, got)
				}
			}
		}
	}
}

func TestARootPoolIsClonedOnce(t *testing.T) {
	shared, other := testcert.Client(), testcert.Client()
	a, b := Origin{Host: "a.test"}, Origin{Host: "b.test"}
	r := NewRouter(Options{TLSClientConfig: shared, ProxyTLSClientConfig: shared, OriginTLS: map[Origin]*tls.Config{a: shared.Clone(), b: other}})
	clone := r.defaultTLS.config.RootCAs
	if clone == shared.RootCAs || r.proxyTLS.config.RootCAs != clone || r.originTLS[a].config.RootCAs != clone {
		t.Error("configs with one pool do not share one clone")
	}
	if own := r.originTLS[b].config.RootCAs; own == clone || own == other.RootCAs {
		t.Error("a different pool has no clone of its own")
	}
}
