package proxy_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"testing"

	"github.com/silkpool/silkpool"
	"github.com/silkpool/silkpool/internal/test/wiretest"
	"github.com/silkpool/silkpool/proxy"
)

func routeOf(t *testing.T, text string, secureOrigin bool) proxy.Route {
	t.Helper()
	proxyURL, err := url.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	route, err := proxy.NewRoute(proxyURL, secureOrigin)
	if err != nil {
		t.Fatal(err)
	}
	return route
}

func TestARouteFollowsTheSchemesOfProxyAndOrigin(t *testing.T) {
	for _, c := range []struct {
		proxyURL         string
		secureOrigin     bool
		want             string
		secure, forwards bool
	}{
		{"http://p.test", false, "forward by p.test:80", false, true},
		{"//p.test", false, "forward by p.test:80", false, true},
		{"https://p.test", false, "forward by p.test:443", true, true},
		{"HTTP://p.test:3128/ignored", true, "tunnel by p.test:3128", false, false},
		{"https://[::1]", true, "tunnel by [::1]:443", true, false},
		{"socks5://p.test", false, "SOCKS5 by p.test:1080", false, false},
		{"socks5h://bücher.test", true, "SOCKS5 by xn--bcher-kva.test:1080", false, false},
	} {
		route := routeOf(t, c.proxyURL, c.secureOrigin)
		_, forwards := route.Forwards()
		wantEqual(t, c.proxyURL, fmt.Sprintln(route, route.Secure(), forwards), fmt.Sprintln(c.want, c.secure, c.forwards))
	}
}

func TestNoProxyIsTheDirectRoute(t *testing.T) {
	route, err := proxy.NewRoute(nil, true)
	_, forwards := route.Forwards()
	if err != nil || route.String() != "direct" || route.Addr() != "" || route.Key() != "" || route.Secure() || forwards {
		t.Errorf("got %#v, %v", route, err)
	}
	conn := new(net.TCPConn)
	if stream, err := route.Handshake(t.Context(), conn, "origin.test:443", proxy.ConnectOptions{}); stream != conn || err != nil {
		t.Errorf("Handshake = %v, %v, want the connection untouched", stream, err)
	}
}

func TestKeysTellProxiesAndCredentialsApart(t *testing.T) {
	seen := map[string]string{"": "the direct route"}
	for _, text := range []string{
		"http://p.test", "https://p.test", "socks5://p.test", "http://p.test:81", "http://q.test",
		"http://@p.test", "http://a@p.test", "http://a:b@p.test", "http://a:c@p.test", "http://a%3Ab@p.test",
	} {
		key := routeOf(t, text, true).Key()
		if other, taken := seen[key]; taken {
			t.Errorf("%s has the key of %s", text, other)
		}
		seen[key] = text
	}
}

func TestARouteKeepsItsOwnURLAndPrintsNoSecret(t *testing.T) {
	proxyURL := &url.URL{Scheme: "http", Host: "p.test", User: credentials}
	route, _ := proxy.NewRoute(proxyURL, false)
	proxyURL.User = nil
	authorization, _ := route.Forwards()
	wantEqual(t, "authorization", authorization, basicAuth)
	wantNoSecret(t, fmt.Sprintf("%v %+v %#v %q", route, route, route, route))
}

func TestABadProxyURLFailsBeforeAnyDial(t *testing.T) {
	for text, want := range map[string]string{
		"socks4://" + credentials.String() + "@p.test": `unsupported protocol scheme "socks4"`,
		"ftp://p.test":          `unsupported protocol scheme "ftp"`,
		"s3cr:s3cr@p.test:3128": "no host",
		"p.test:3128":           "no host",
		"http://":               "no host",
	} {
		proxyURL, err := url.Parse(text)
		if err != nil {
			t.Fatal(err)
		}
		client := newClient(t, silkpool.Config{
			Proxy: http.ProxyURL(proxyURL),
			DialContext: func(_ context.Context, _, addr string) (net.Conn, error) {
				return nil, errors.New("dialled " + addr)
			},
		})
		wantText(t, client.wantFailure(plainOrigin), want)
		wantText(t, client.wantFailure(secureOrigin), want)
	}
}

func TestNothingFallsBackToDirect(t *testing.T) {
	origin := wiretest.ServeTLS(t, wiretest.Reply(wiretest.OK))
	broken := wiretest.Serve(t, func(c *wiretest.Conn) { take(c, 1) })
	down := errors.New("down")
	for _, scheme := range []string{"http", "https", "socks5"} {
		cfg := through(t, urlOf(scheme, broken, credentials))
		newClient(t, cfg).wantFailure(origin.URL)

		var dials record[string]
		cfg.DialContext = func(_ context.Context, _, addr string) (net.Conn, error) { dials.add(addr); return nil, down }
		err := newClient(t, cfg).wantFailure(origin.URL)
		wantOp(t, err, "proxyconnect")
		wantEqual(t, "cause", errors.Unwrap(err), down)
		wantEqual(t, "dialled", dials.only(t), broken.Addr)
	}
	failing := silkpool.Config{Proxy: func(*http.Request) (*url.URL, error) { return nil, down }}
	wantEqual(t, "error of Proxy", newClient(t, failing).wantFailure(origin.URL), down)
	wantEqual(t, "connections to the origin", origin.Accepted(), 0)
}
