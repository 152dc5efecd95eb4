package dial

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"testing"
)

var errReachedProxy = errors.New("the request would have reached the proxy")

// verdictOn reports whether the guard lets req through to a proxy, and what it
// was asked. Nothing is dialled.
func verdictOn(t *testing.T, proxyURL string, req *http.Request, allow func(netip.AddrPort) bool) (passed bool, asked string) {
	t.Helper()
	var questions []string
	r := NewRouter(Options{
		Proxy:       http.ProxyURL(parseURL(t, proxyURL)),
		DialContext: func(context.Context, string, string) (net.Conn, error) { return nil, errReachedProxy },
		AllowAddr: func(addr netip.AddrPort) bool {
			questions = append(questions, addr.String())
			return allow(addr)
		},
	})
	to, err := r.Route(req)
	if err == nil {
		_, err = connect(t.Context(), r, to)
	}
	passed = errors.Is(err, errReachedProxy)
	if !passed && !errors.Is(err, DeniedError{}) {
		t.Errorf("%s: %v", req.URL, err)
	}
	return passed, strings.Join(questions, " ")
}

func everything(netip.AddrPort) bool { return true }
func nothing(netip.AddrPort) bool    { return false }

const (
	aName       = ""
	uncheckable = "?"
)

// wantChecked expects the guard to be asked exactly want, and to be obeyed.
func wantChecked(t *testing.T, name, proxyURL string, req *http.Request, want string) {
	t.Helper()
	passed, asked := verdictOn(t, proxyURL, req, everything)
	if !passed {
		asked = uncheckable
	}
	if passedAnyway, _ := verdictOn(t, proxyURL, req, nothing); asked != want || passedAnyway != (want == aName) {
		t.Errorf("%s by %s: asked %q, want %q; passed a guard that allows nothing: %t", name, proxyURL, asked, want, passedAnyway)
	}
}

func TestEverySpellingOfAnAddressIsChecked(t *testing.T) {
	const loopbackAddr = "127.0.0.1:81"
	for host, want := range map[string]string{
		"127.0.0.1": loopbackAddr, "127.1": loopbackAddr, "127.0.1": loopbackAddr, "2130706433": loopbackAddr, "0x7f000001": loopbackAddr, "0X7F.1": loopbackAddr,
		"0x7f.0x.0x0.0x01": loopbackAddr, "017700000001": loopbackAddr, "127.0.0.1.": loopbackAddr, "127.1..": loopbackAddr, "127.000.000.001": loopbackAddr,
		"１２７.０.０.１": loopbackAddr, "127。0。0。1": loopbackAddr, "①②⑦.1": loopbackAddr, "12\u00ad7.1": loopbackAddr, "０ｘ７ｆ.1": loopbackAddr,
		"[::ffff:127.0.0.1]": loopbackAddr, "[::FFFF:7F00:1]": loopbackAddr, "[127.0.0.1]": loopbackAddr, "[0::1]": "[::1]:81",
		"127.0.0.010": "127.0.0.8:81 127.0.0.10:81", "127.0.256": "127.0.1.0:81",

		"origin.test": aName, "origin.test.": aName, "café.test": aName, "127.0.0.1.test": aName, "a_b": aName, "0x7g": aName, "beef": aName,

		"[::1%lo]": uncheckable, "[::ffff:127.0.0.1%1]": uncheckable, "127.0.0.1%lo": uncheckable, "127.0.0.%31": uncheckable,
		"127.0.0.256": uncheckable, "127.0.0.0.1": uncheckable, "6425673729": uncheckable, "127.0.0.08": uncheckable,
		"127..1": uncheckable, ".127.1": uncheckable, "127.0.0.xn--1-": uncheckable, "127.0.0.1_１": uncheckable,
		"127.0.0.1 x": uncheckable, "127.0.0.1\x00.test": uncheckable, "x@127.0.0.1": uncheckable, "127.0.0.1/.test": uncheckable,
		"127.0.0.1#.test": uncheckable, "127.0.0.1:80": uncheckable, "[::1]x": uncheckable, "": uncheckable, ".": uncheckable,
	} {
		for _, way := range [][2]string{{"http", "http"}, {"http", "https"}, {"socks5", "http"}} {
			req := requestFor(t, way[1]+"://origin.test")
			req.URL.Host, req.Host = host+":81", ""
			wantChecked(t, host, way[0]+"://proxy.test", req, want)
		}
		req := requestFor(t, "http://origin.test")
		req.Host = host + ":81"
		wantChecked(t, "Request.Host "+host, "http://proxy.test", req, want)
	}
}

func TestTheHostInAForwardedRequestLineIsChecked(t *testing.T) {
	const loopbackAddr = "127.0.0.1:80"
	for _, c := range []struct{ method, host, opaque, path, rawPath, query, field, want string }{
		{path: "/@127.0.0.1/x", want: aName},
		{query: "@127.0.0.1/", want: aName},
		{method: "OPTIONS", path: "*", want: aName},
		{path: "@127.0.0.1/x", want: uncheckable},
		{path: ".other.test/", want: uncheckable},
		{path: ":81/", want: uncheckable},
		{path: "/@127.0.0.1/", rawPath: "%2F@127.0.0.1/", want: uncheckable},
		{path: "*", query: "@127.0.0.1/", want: uncheckable},
		{host: "127.1", want: loopbackAddr},
		{host: "other.test:65616", want: uncheckable},
		{host: "::1:80", want: uncheckable},
		{opaque: "//other.test/a%2Fb", want: aName},
		{opaque: "/a%2Fb", want: aName},
		{opaque: "/", host: "127.1", want: loopbackAddr},
		{opaque: "/", field: "host", want: uncheckable},
		{opaque: "//127.1/", want: loopbackAddr},
		{opaque: "//127.1/%zz", want: loopbackAddr},
		{opaque: "https://127.1/", want: "127.0.0.1:443"},
		{opaque: "HTTP://127.1/", want: uncheckable},
		{opaque: "//other.test@127.1/", want: uncheckable},
		{opaque: "//other.test", query: "@127.1/", want: uncheckable},
		{opaque: "///127.1/", want: uncheckable},
		{opaque: "127.1:80", want: uncheckable},
		{opaque: "ftp://127.1/", want: uncheckable},
		{method: "CONNECT", opaque: "other.test:22", want: aName},
		{method: "CONNECT", opaque: "127.1:22", want: "127.0.0.1:22"},
		{method: "CONNECT", opaque: "127.1", want: loopbackAddr + " 127.0.0.1:443"},
		{method: "CONNECT", host: "127.1:22", want: "127.0.0.1:22"},
		{method: "CONNECT", opaque: "//127.1:22", want: uncheckable},
		{method: "CONNECT", opaque: "other.test:22", path: "/", query: "@127.1:22", want: uncheckable},
	} {
		req := requestFor(t, "http://origin.test")
		req.Method, req.Host = c.method, c.host
		req.URL.Opaque, req.URL.Path, req.URL.RawPath, req.URL.RawQuery = c.opaque, c.path, c.rawPath, c.query
		if c.field != "" {
			req.Header[c.field] = []string{"127.0.0.1"}
		}
		wantChecked(t, c.method+" "+c.host+" "+req.URL.RequestURI(), "http://proxy.test", req, c.want)
	}
}
