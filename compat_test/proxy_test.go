package compat_test

import (
	"context"
	"crypto/tls"
	"io"
	"net/http"
	"net/url"
	"testing"

	"github.com/silkpool/silkpool/internal/test/testcert"
)

func viaProxy(rawURL string, more ...func(*http.Transport)) func(*http.Transport) {
	return func(t *http.Transport) {
		t.Proxy = func(*http.Request) (*url.URL, error) { return url.Parse(rawURL) }
		for _, tune := range more {
			tune(t)
		}
	}
}

// proxied is two GETs by way of the scripted server.
func proxied(name string, tune func(*http.Transport), serve func(*peer), shows string, edits ...edit) scenario {
	return scenario{name: name, plain: true, tune: tune, serve: serve, act: twice("GET", nil, edits...), shows: shows}
}

// tunnelAfter answers a CONNECT with text, and then acts as the origin.
func tunnelAfter(text string) func(*peer) {
	return func(p *peer) {
		p.Head()
		p.Send(text)
		overTLS(nil)(p)
	}
}

func behindTLS(script func(*peer)) func(*peer) {
	return func(p *peer) {
		p.startTLS(testcert.Server())
		script(p)
		// On a net.Pipe, answering with a close_notify of our own would block the client's.
		p.Raw.Close()
	}
}

const (
	// The proxy's name is one that the certificate covers.
	proxyAddr   = "proxy.origin.test:3128"
	aliceAtHTTP = "http://alice:p%40ss@" + proxyAddr
	aliceBasic  = "Proxy-Authorization: Basic YWxpY2U6cEBzcw==\r\n"
)

func TestForwardProxiesAreTheSame(t *testing.T) {
	open := viaProxy("http://" + proxyAddr)
	compare(t, []scenario{
		proxied("absolute form", open, nil, reused+"wire: GET http://origin.test/a%20b?q HTTP/1.1…dialed tcp "+proxyAddr, path("/a b"), query("q")),
		proxied("target from Request.Host", open, nil, "GET http://other.test/ ", hostField("other.test")),
		proxied("IDN", viaProxy("http://prøxy.test"), nil, "GET http://xn--bcher-kva.test/ …dialed tcp xn--prxy-hra.test:80", urlHost("bücher.test")),
		proxied("opaque", open, nil, "GET /raw ", opaque("/raw")),
		proxied("no userinfo in the target", open, nil, "GET http://origin.test/ ", func(r *http.Request) { r.URL.User = url.User("u") }),
		proxied("credentials", viaProxy(aliceAtHTTP), nil, "gzip\r\n"+aliceBasic),
		proxied("user alone", viaProxy("http://alice@"+proxyAddr), nil, "Basic YWxpY2U6\r\n"),
		proxied("the caller's credentials too", viaProxy(aliceAtHTTP), nil, "Proxy-Authorization: own\r\n…"+aliceBasic, field("Proxy-Authorization", "own")),
		proxied("407 is a response", open, answer(sized("HTTP/1.1 407 Who\r\n", "")), "response 407…"+reused),
		proxied("no scheme means http", viaProxy("//"+proxyAddr), nil, "GET http://origin.test/ "),
		proxied("nil means direct", func(t *http.Transport) { t.Proxy = http.ProxyURL(nil) }, nil, "GET / …dialed tcp origin.test:80"),
		proxied("https proxy", viaProxy("https://proxy.origin.test"), overTLS(nil), `name="proxy.origin.test"…`+reused+"…dialed tcp proxy.origin.test:443"),
		proxied("https proxy by DialTLSContext", viaProxy("https://"+proxyAddr, dialOwnTLS(asItIs)), overTLS(nil), `name="own.origin.test"`),
		proxied("untrusted https proxy", viaProxy("https://other.test"), overTLS(nil), "proxyconnect tcp: …type:*net.OpError as:*tls.CertificateVerificationError"),
		proxied("unreachable", viaProxy(aliceAtHTTP, dialWith(failToDial)), nil, "failed: proxyconnect tcp: the caller's own error [is:errMine type:*net.OpError]"),
	})
}

func TestTunnelsAreTheSame(t *testing.T) {
	const connect = "wire: CONNECT origin.test:443 HTTP/1.1\r\nHost: origin.test:443\r\n"
	opens := tunnelAfter(status200 + "\r\n")
	fixed := func(t *http.Transport) {
		t.ProxyConnectHeader = http.Header{"A": {"1\r\nB: 2"}, "User-Agent": {"own"}, "Proxy-Authorization": {"own"}}
	}
	computed := func(err error) func(*http.Transport) {
		return func(t *http.Transport) {
			t.GetProxyConnectHeader = func(_ context.Context, proxy *url.URL, target string) (http.Header, error) {
				return http.Header{"Seen": {proxy.Host, target}}, err
			}
		}
	}
	veto := func(t *http.Transport) {
		t.OnProxyConnectResponse = func(ctx context.Context, proxy *url.URL, req *http.Request, resp *http.Response) error {
			ctx.Value(contextKey{}).(*session).note("hook: %s %s %s %q, %q %q", proxy.Host, req.Method, req.Host, req.Header, resp.Status, resp.Header)
			return errMine
		}
	}
	withSession := func(s *session) { s.get(https, under(context.WithValue(s.ctx, contextKey{}, s))) }
	open := "http://" + proxyAddr
	compare(t, []scenario{
		proxied("one CONNECT", viaProxy(open), opens, reused+connect+"User-Agent: Go-http-client/1.1\r\n\r\n"+`<TLS for "origin.test"…GET / `, https),
		proxied("credentials stay outside", viaProxy(aliceAtHTTP), opens, aliceBasic+"\r\n<TLS…gzip\r\n\r\nGET", https),
		proxied("IDN", viaProxy(open), opens, "CONNECT xn--bcher-kva.origin.test:443 ", https, urlHost("bücher.origin.test")),
		proxied("IPv6", viaProxy(open), opens, gotOK+"…CONNECT [::1]:8443 ", https, urlHost("[::1]:8443")),
		proxied("ProxyConnectHeader", viaProxy(open, fixed), opens, "User-Agent: own\r\nA: 1  B: 2\r\nProxy-Authorization: own\r\n", https),
		proxied("userinfo overrides it", viaProxy(aliceAtHTTP, fixed), opens, "B: 2\r\n"+aliceBasic+"\r\n", https),
		proxied("GetProxyConnectHeader replaces it", viaProxy(open, fixed, computed(nil)), opens, "1.1\r\nSeen: "+proxyAddr+"\r\nSeen: origin.test:443\r\n\r\n", https),
		proxied("GetProxyConnectHeader fails", viaProxy(open, computed(errMine)), nil, "[==errMine]", https),
		{name: "OnProxyConnectResponse comes first", plain: true, tune: viaProxy(aliceAtHTTP, veto), serve: answer(sized("HTTP/1.1 403 No\r\nA: b\r\n", "")), act: withSession,
			shows: "hook: " + proxyAddr + ` CONNECT origin.test:443…"403 No"…[==errMine]`},
		proxied("framing fields on the 200", viaProxy(open), tunnelAfter(status200+"Content-Length: 9\r\n\r\n"), gotOK+"…"+reused, https),
		proxied("https proxy", viaProxy("https://"+proxyAddr), behindTLS(opens), `name="origin.test"…`+reused+connect, https),
		proxied("DialTLSContext is not for the origin", viaProxy(open, dialOwnTLS(asItIs)), opens, `<TLS for "origin.test"`, https),
		proxied("untrusted origin", viaProxy(open), opens, "type:*tls.CertificateVerificationError", https, urlHost("other.test")),
		proxied("proxy hangs up", viaProxy(open), answerAndClose(""), "[==ErrUnexpectedEOF]", https),
		proxied("proxy is not HTTP", viaProxy(open), answer("SSH-2.0\r\n"), "failed: malformed HTTP response", https),
		proxied("one config for both hops", viaProxy("https://"+proxyAddr, clientTLS(func(c *tls.Config) { c.ServerName = "localhost" })), behindTLS(opens), `<TLS for "localhost"`, https),
		{name: "cancelled", plain: true, tune: viaProxy(open), serve: signalAfterHead, shows: "[==errMine]", act: func(s *session) {
			s.get(https, func(r *http.Request) { s.onServerSignal(byContext(errMine)(r)) })
		}},
	})
}

// socksTurn is one step of a handshake: read that many bytes, then send the reply.
type socksTurn struct {
	read  int64
	reply string
}

func socks(then func(*peer), turns ...socksTurn) func(*peer) {
	return func(p *peer) {
		for _, turn := range turns {
			io.CopyN(io.Discard, p.R, turn.read)
			p.Send(turn.reply)
		}
		then(p)
	}
}

func TestSOCKSIsTheSame(t *testing.T) {
	const (
		byName  = "\x05\x01\x00\x03\x0borigin.test\x00\x50"
		granted = "\x05\x00\x00\x01\x00\x00\x00\x00\x00\x00"
	)
	var (
		open, asAlice = viaProxy("socks5://proxy.test"), viaProxy("socks5://alice:pw@proxy.test")
		noAuth        = socksTurn{3, "\x05\x00"}
		wantsPassword = socksTurn{4, "\x05\x02"}
		grant         = socksTurn{int64(len(byName)), granted}
	)
	compare(t, []scenario{
		proxied("names go to the proxy", open, socks(answerOK, noAuth, grant), reused+"wire: \x05\x01\x00"+byName+"GET / …dialed tcp proxy.test:1080"),
		proxied("socks5h", viaProxy("socks5h://proxy.test:9"), socks(answerOK, noAuth, grant), byName+"GET / "),
		proxied("IPv4", open, socks(answerOK, noAuth, socksTurn{10, granted}), "\x01\x7f\x00\x00\x01\x00\x50GET", urlHost("127.0.0.1")),
		proxied("IPv6", open, socks(answerOK, noAuth, socksTurn{22, granted}), "\x00\x01\x00\x50GET", urlHost("[::1]")),
		proxied("bound to a name", open, socks(answerOK, noAuth, socksTurn{grant.read, "\x05\x00\x00\x03\x02me\x00\x00"}), gotOK),
		proxied("TLS inside", open, socks(overTLS(nil), noAuth, grant), gotOK+"…"+reused, https),
		proxied("password", asAlice, socks(answerOK, wantsPassword, socksTurn{10, "\x01\x00"}, grant), "\x01\x05alice\x02pw"+byName+"…gzip\r\n\r\n"),
		proxied("wrong password", asAlice, socks(answerOK, wantsPassword, socksTurn{10, "\x01\x01"}), "socks connect…authentication failed [type:*net.OpError]"),
		proxied("no method suits", open, socks(answerOK, socksTurn{3, "\x05\xff"}), "no acceptable authentication methods"),
		proxied("refused", open, socks(answerOK, noAuth, socksTurn{grant.read, "\x05\x05" + granted[2:]}), "socks connect…connection refused"),
		proxied("hangs up", open, socks(func(*peer) {}, socksTurn{3, ""}), "socks connect…is:EOF"),
	})
}
