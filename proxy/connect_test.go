package proxy_test

import (
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/silkpool/silkpool"
	"github.com/silkpool/silkpool/internal/test/wait"
	"github.com/silkpool/silkpool/internal/test/wiretest"
	"github.com/silkpool/silkpool/proxy"
)

func TestASecureOriginIsTunnelledAndCredentialsStayOutside(t *testing.T) {
	for scheme, serve := range httpProxies {
		t.Run(scheme, func(t *testing.T) {
			var w recorder
			cfg := through(t, urlOf(scheme, serve(t, w.httpProxy(established)), credentials))
			cfg.ProxyConnectHeader = http.Header{"Tenant": {"a", "b"}}
			resp := newClient(t, cfg).wantOK(secureOrigin + "path?q=1")

			connect, inner := w.atProxy.only(t), w.atOrigin.only(t)
			wantEqual(t, "to the proxy", connect.Method+" "+connect.RequestURI, "CONNECT origin.test:443")
			wantEqual(t, "its header", cmp.Diff(http.Header{
				"User-Agent": {"Go-http-client/1.1"}, "Tenant": {"a", "b"}, "Proxy-Authorization": {basicAuth},
			}, connect.Header), "")
			wantEqual(t, "to the origin", inner.Host+" "+inner.RequestURI, "origin.test /path?q=1")
			wantEqual(t, "its header", cmp.Diff(http.Header{
				"User-Agent": {"Go-http-client/1.1"}, "Accept-Encoding": {"gzip"},
			}, inner.Header), "")
			wantEqual(t, "resp.TLS.ServerName", resp.TLS.ServerName, "origin.test")
		})
	}
}

func TestConnectNamesTheOriginInASCIIWithItsPort(t *testing.T) {
	for origin, want := range map[string]string{
		"https://origin.test:8443/":   "origin.test:8443",
		"https://bücher.origin.test/": "xn--bcher-kva.origin.test:443",
		"https://[::1]/":              "[::1]:443",
	} {
		var w recorder
		newClient(t, through(t, urlOf("http", wiretest.Serve(t, w.httpProxy(established)), nil))).wantOK(origin)
		wantEqual(t, origin, w.atProxy.only(t).RequestURI, want)
	}
}

var tunnelReplies = map[string]string{
	"200":             established,
	"HTTP/1.0":        "HTTP/1.0 200 OK\r\n\r\n",
	"204":             "HTTP/1.1 204 No Content\r\n\r\n",
	"299, no reason":  "HTTP/1.1 299\r\n\r\n",
	"bare line feeds": "HTTP/1.1 200 OK\n\n",
	"after a 1xx":     "HTTP/1.1 100 Continue\r\n\r\n" + established,
	"close":           "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n",
	"length":          "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\n",
	"bad lengths":     "HTTP/1.1 200 OK\r\nContent-Length: -1\r\nContent-Length: x\r\n\r\n",
	"chunked":         "HTTP/1.1 201 Created\r\nTransfer-Encoding: chunked\r\n\r\n",
	"unknown coding":  "HTTP/1.1 200 OK\r\nTransfer-Encoding: rot13\r\nContent-Length: 1\r\n\r\n",
}

func TestAny2xxOpensAReusableTunnel(t *testing.T) {
	for name, reply := range tunnelReplies {
		t.Run(name, func(t *testing.T) {
			var w recorder
			server := wiretest.Serve(t, w.httpProxy(reply))
			client := newClient(t, through(t, urlOf("http", server, nil)))
			client.wantOK(secureOrigin)
			client.wantOK(secureOrigin)
			wantEqual(t, "connections", server.Accepted(), 1)
		})
	}
}

// dialRoute connects to server as the proxy of a route to a secure origin.
func dialRoute(t *testing.T, scheme string, server *wiretest.Server) (proxy.Route, net.Conn) {
	t.Helper()
	route, err := proxy.NewRoute(&url.URL{Scheme: scheme, Host: server.Addr}, true)
	if err != nil {
		t.Fatal(err)
	}
	conn, err := net.Dial("tcp", route.Addr())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return route, conn
}

func TestBytesPastTheHeadStartTheTunnel(t *testing.T) {
	greeting := "220 ready\r\n" + strings.Repeat("x", 20_000) // more than one read holds
	for name, reply := range tunnelReplies {
		t.Run(name, func(t *testing.T) {
			route, conn := dialRoute(t, "http", wiretest.Serve(t, func(c *wiretest.Conn) {
				c.Request()
				c.Send(reply + greeting)
				line, _ := c.R.ReadString('\n')
				c.Send(line)
			}))
			stream, err := route.Handshake(t.Context(), conn, "origin.test:25", proxy.ConnectOptions{})
			if err != nil {
				t.Fatal(err)
			}
			io.WriteString(stream, "echo\n")
			if got, err := io.ReadAll(stream); string(got) != greeting+"echo\n" || err != nil {
				t.Errorf("read %d bytes starting %.20q, %v", len(got), got, err)
			}
		})
	}
}

func TestAResponseBehindTheHeadIsNotTakenForTheOrigins(t *testing.T) {
	for scheme, serve := range httpProxies {
		for _, extra := range []string{"\r\n", "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nno"} {
			var w recorder
			newClient(t, through(t, urlOf(scheme, serve(t, w.httpProxy(established+extra)), credentials))).wantOK(secureOrigin)
		}
	}
}

func TestA407NamesTheProxyAndWhereCredentialsGo(t *testing.T) {
	server := wiretest.Serve(t, wiretest.Reply("HTTP/1.1 407 Who\r\nX-Got: "+basicAuth+"\r\n\r\n"))
	err := newClient(t, through(t, urlOf("http", server, credentials))).wantFailure(secureOrigin)
	wantText(t, err, `407 "Who"; the proxy at `+server.Addr+" did not accept the credentials, which go in the proxy URL's userinfo")
	_, err = newClient(t, through(t, urlOf("http", server, nil))).get(t.Context(), secureOrigin)
	wantText(t, err, server.Addr+" wants credentials")
}

func TestARefusalIsAConnectErrorWithItsStatusAndHeader(t *testing.T) {
	for _, c := range []struct {
		reply  string
		status int
		header http.Header
		text   string
	}{
		{"HTTP/1.1 407 Who Goes There\r\nProxy-Authenticate: Basic\r\nProxy-Authenticate: Digest\r\nContent-Length: 2\r\n\r\nno", 407,
			http.Header{"Proxy-Authenticate": {"Basic", "Digest"}, "Content-Length": {"2"}}, `407 "Who Goes There"`},
		{"HTTP/1.1 403 Body Never Comes\r\nContent-Length: 9\r\n\r\n", 403, http.Header{"Content-Length": {"9"}}, "Body Never Comes"},
		{"HTTP/1.1 302 Found\r\nLocation: /login\r\n\r\n", 302, http.Header{"Location": {"/login"}}, "Found"},
		{"HTTP/1.1 101 Switching\r\n\r\n", 101, http.Header{}, "Switching"},
		{"HTTP/1.0 502\r\n\r\n", 502, http.Header{}, "unknown status code"},
		{"HTTP/1.1 503 \x1b[2J" + strings.Repeat("long", 999) + "\r\n\r\n", 503, http.Header{}, `"\x1b[2Jlong`},
	} {
		for scheme, serve := range httpProxies {
			script, hungUp := answerOnce(c.reply)
			err := newClient(t, through(t, urlOf(scheme, serve(t, script), credentials))).wantFailure(secureOrigin)
			refusal, ok := errors.AsType[*proxy.ConnectError](err)
			if !ok {
				t.Fatalf("got %v, want a ConnectError of %d", err, c.status)
			}
			wantEqual(t, "status", refusal.StatusCode, c.status)
			wantEqual(t, "header", cmp.Diff(c.header, refusal.Header), "")
			wantEqual(t, "ErrorType", refusal.ErrorType(), "proxy_connect")
			wantEqual(t, "the text is short", len(err.Error()) < 300, true)
			wantText(t, err, c.text)
			wait.Receive(t, hungUp)
		}
	}
}

func TestAMalformedOrCutReplyFails(t *testing.T) {
	for reply, want := range map[string]string{
		"":                                    "unexpected EOF",
		"HTTP/1.1 200 OK\r\n":                 "unexpected EOF",
		"SSH-2.0-other\r\n":                   "malformed HTTP response",
		"HTTP/1.1 2000 OK\r\n\r\n":            "malformed HTTP status code",
		"HTTP/1.1 200 OK\r\nno colon\r\n\r\n": "malformed MIME header",
	} {
		server := wiretest.Serve(t, func(c *wiretest.Conn) { c.Request(); c.Send(reply) })
		wantText(t, newClient(t, through(t, urlOf("http", server, credentials))).wantFailure(secureOrigin), want)
	}
}

func TestAnEndlessReplyStopsAtTheHeadLimit(t *testing.T) {
	for name, c := range map[string]struct{ start, repeated string }{
		"one line": {"HTTP/1.1 200 ", "OK"},
		"fields":   {"HTTP/1.1 200 OK\r\n", "Field: value\r\n"},
		"1xx":      {"", "HTTP/1.1 102 Processing\r\n\r\n"},
	} {
		t.Run(name, func(t *testing.T) {
			server := wiretest.Serve(t, func(conn *wiretest.Conn) {
				conn.Request()
				for ok := conn.Send(c.start); ok; {
					ok = conn.Send(strings.Repeat(c.repeated, 1000))
				}
			})
			cfg := through(t, urlOf("http", server, credentials))
			cfg.MaxResponseHeaderBytes = 5000
			wantText(t, newClient(t, cfg).wantFailure(secureOrigin), "exceeded 5000 bytes")

			route, conn := dialRoute(t, "http", server)
			_, err := route.Handshake(t.Context(), conn, "origin.test:443", proxy.ConnectOptions{})
			wantText(t, err, "exceeded 1048576 bytes")
		})
	}
}

func TestATargetThatWouldSplitTheRequestIsNotSent(t *testing.T) {
	received := make(chan int64)
	route, conn := dialRoute(t, "http", wiretest.Serve(t, func(c *wiretest.Conn) {
		n, _ := io.Copy(io.Discard, c.R)
		received <- n
	}))
	_, err := route.Handshake(t.Context(), conn, "origin.test:443\r\nInjected:1", proxy.ConnectOptions{})
	wantText(t, err, "control character")
	wantEqual(t, "bytes sent before the close", wait.Receive(t, received), 0)
}

func TestAFailedWriteIsReported(t *testing.T) {
	route, conn := dialRoute(t, "http", wiretest.Serve(t, (*wiretest.Conn).AwaitClose))
	conn.Close()
	if _, err := route.Handshake(t.Context(), conn, "origin.test:443", proxy.ConnectOptions{}); !errors.Is(err, net.ErrClosed) {
		t.Errorf("got %v, want net.ErrClosed", err)
	}
}

func TestCredentialsThatAProxyEchoesStayOutOfTheError(t *testing.T) {
	server := wiretest.Serve(t, func(c *wiretest.Conn) {
		c.Send("HTTP/1.1 407 Bad " + c.Head().Header.Get("Proxy-Authorization") + "\r\nContent-Length: 0\r\n\r\n")
	})
	tr := silkpool.New(silkpool.Config{Proxy: http.ProxyURL(&url.URL{Scheme: "http", Host: server.Addr, User: url.UserPassword("u", "secret")})})
	_, err := (&http.Client{Transport: tr}).Get("https://origin.test")
	if err == nil || !strings.Contains(err.Error(), `"Bad Basic REDACTED"`) {
		t.Errorf("error = %v", err)
	}
}
