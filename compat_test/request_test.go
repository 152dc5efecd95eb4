package compat_test

import (
	"context"
	"net/http"
	"net/url"
	"reflect"
	"strings"
	"testing"
)

func TestInvalidRequestsFailBeforeAnyDial(t *testing.T) {
	refused := func(name, text string, edits ...edit) scenario {
		return scenario{name: name, act: once("POST", stream("data"), edits...), shows: "failed: " + text + "…closes: 1\n" + noDial}
	}
	ended, cancel := context.WithCancelCause(context.Background())
	cancel(errMine)
	badProxy := refused("Proxy fails", "the caller's own error [==errMine]")
	badProxy.tune = func(t *http.Transport) { t.Proxy = func(*http.Request) (*url.URL, error) { return nil, errMine } }
	nilURL := func(r *http.Request) { r.URL = nil }
	nilHeader := func(r *http.Request) { r.Header = nil }
	compare(t, []scenario{
		refused("nil URL", "http: nil Request.URL", nilURL),
		refused("nil Header", "http: nil Request.Header", nilHeader),
		refused("space in a name", `net/http: invalid header field name "A B"`, field("A B", "v")),
		refused("empty name", `net/http: invalid header field name ""`, field("", "v")),
		refused("non-ASCII name", `net/http: invalid header field name "Größe"`, field("Größe", "v")),
		refused("line break in a value", `net/http: invalid header field value for "A" []`, field("A", "ok", "x\r\nB: y")),
		refused("NUL in a value", `net/http: invalid header field value for "A"`, field("A", "\x00")),
		refused("DEL in a value", `net/http: invalid header field value for "A"`, field("A", "\x7f")),
		refused("trailer name", `net/http: invalid trailer field name "A:"`, trailer("A:")),
		refused("trailer value", `net/http: invalid trailer field value for "A"`, trailer("A", "\n")),
		refused("other scheme", `unsupported protocol scheme "ftp"`, scheme("ftp")),
		refused("upper-case scheme", `unsupported protocol scheme "HTTP"`, scheme("HTTP")),
		refused("no scheme", `unsupported protocol scheme ""`, scheme("")),
		refused("method", `net/http: invalid method "GE T"`, method("GE T")),
		refused("no host in the URL", "http: no Host in request URL", urlHost(""), hostField("origin.test")),
		refused("context has ended", "the caller's own error [==errMine]", under(ended)),
		badProxy,
		refused("URL before Header", "http: nil Request.URL", nilURL, nilHeader),
		refused("scheme before header", "unsupported protocol", scheme("ftp"), field("A B")),
		refused("header before trailer", "net/http: invalid header", field("A B"), trailer("A B")),
		refused("trailer before method", "net/http: invalid trailer", trailer("A B"), method("GE T")),
		refused("method before host", "net/http: invalid method", method("GE T"), urlHost("")),
		refused("host before context", "http: no Host", urlHost(""), under(ended)),
	})
}

func TestRequestLineIsTheSame(t *testing.T) {
	line := func(name, want string, edits ...edit) scenario {
		return scenario{name: name, act: twice("GET", nil, edits...), shows: reused + "wire: " + want + " HTTP/1.1\r\n"}
	}
	compare(t, []scenario{
		line("empty path", "GET /", path("")),
		line("empty method", "GET /", method("")),
		line("lower-case method", "purge /", method("purge")),
		line("escaped path", "GET /a%20b/%C3%A9%3F", path("/a b/é?")),
		line("raw path", "GET /a%2Fb", path("/a/b"), func(r *http.Request) { r.URL.RawPath = "/a%2Fb" }),
		line("raw path that does not fit", "GET /a", path("/a"), func(r *http.Request) { r.URL.RawPath = "/b" }),
		line("dot segments", "GET //a/../b", path("//a/../b")),
		line("query", "GET /?b=%zz&a=é", query("b=%zz&a=é")),
		line("forced query", "GET /?", func(r *http.Request) { r.URL.ForceQuery = true }),
		line("fragment", "GET /", func(r *http.Request) { r.URL.Fragment = "top" }),
		line("asterisk", "OPTIONS *", method("OPTIONS"), path("*")),
		line("opaque", "GET /%2f?q", opaque("/%2f"), query("q")),
		line("opaque with a host", "GET http…://other.test/x", opaque("//other.test/x")),
		line("RequestURI is ignored", "GET /", func(r *http.Request) { r.RequestURI = "/other" }),
		line("Proto 1.0", "GET /", func(r *http.Request) { r.Proto, r.ProtoMinor = "HTTP/1.0", 0 }),
		line("Proto 2.0", "GET /", func(r *http.Request) { r.Proto, r.ProtoMajor, r.ProtoMinor = "HTTP/2.0", 2, 0 }),
		line("userinfo", "GET /", func(r *http.Request) { r.URL.User = url.UserPassword("u", "p") }),
	})
}

func TestHostIsTheSame(t *testing.T) {
	host := func(name, want, dialed string, edits ...edit) scenario {
		return scenario{name: name, plain: true, act: twice("GET", nil, edits...), shows: reused + "…\r\nHost: " + want + "\r\n…dialed tcp " + dialed + "\n"}
	}
	compare(t, []scenario{
		host("Request.Host wins", "other.test", "origin.test:80", hostField("other.test")),
		host("Header is ignored", "origin.test", "origin.test:80", field("Host", "other.test")),
		host("case and default port stay", "Origin.TEST:80", "Origin.TEST:80", urlHost("Origin.TEST:80")),
		host("empty port", "origin.test:", "origin.test:80", urlHost("origin.test:")),
		host("IPv6", "[::1]:81", "[::1]:81", urlHost("[::1]:81")),
		host("IPv6 zone", "[::1]:81", "[::1%lo]:81", urlHost("[::1%lo]:81")),
		host("invalid goes out empty", "", "origin.test:80", hostField("/run/app.sock")),
		host("line break goes out empty", "", "origin.test:80", hostField("a\r\nB: c")),
		host("IDN", "xn--bcher-kva.test:81", "xn--bcher-kva.test:81", urlHost("bücher.test:81")),
		host("IDN that lookup refuses", "xn--_x-wka.test", "ü_x.test:80", urlHost("ü_x.test")),
		{name: "Request.Host does not split the pool", act: inTurn(plainGet, once("GET", nil, hostField("other.test"))), shows: reused},
		{name: "ports split the pool", act: inTurn(plainGet, once("GET", nil, urlHost("origin.test:81"))), shows: notReused},
	})
}

func TestRequestFieldsAreTheSame(t *testing.T) {
	const agent, gzip = "User-Agent: Go-http-client/1.1\r\n", "Accept-Encoding: gzip\r\n"
	fields := func(name, want string, edits ...edit) scenario {
		return scenario{name: name, act: twice("GET", nil, edits...), shows: "Host: origin.test\r\n" + want + "\r\n"}
	}
	noKeepAlives := func(sc scenario) scenario {
		sc.tune = func(t *http.Transport) { t.DisableKeepAlives = true }
		sc.shows = notReused + "…" + sc.shows
		return sc
	}
	compare(t, []scenario{
		fields("defaults", agent+gzip),
		fields("own agent", "User-Agent: a\r\n"+gzip, field("User-Agent", " a ", "b")),
		fields("empty agent", gzip, field("User-Agent", "")),
		fields("nil agent", gzip, field("User-Agent")),
		fields("lower-case agent", agent+"user-agent: a\r\n"+gzip, field("user-agent", "a")),
		fields("sorted by bytes", agent+"B: 2\r\nB: 1\r\nZ: z\r\na: x\r\n"+gzip, field("a", "x"), field("Z", "z"), field("B", "2", "1")),
		fields("values are trimmed", agent+"A: x\t\xff y\r\n"+gzip, field("A", "\t x\t\xff y ")),
		fields("empty value and no value", agent+"A: \r\n"+gzip, field("A", ""), field("B")),
		fields("framing fields are dropped", agent+gzip, field("Content-Length", "5"), field("Transfer-Encoding", "chunked"), field("Trailer", "A")),
		fields("hop-by-hop fields pass", agent+"Keep-Alive: 5\r\nTe: trailers\r\n"+gzip, field("Te", "trailers"), field("Keep-Alive", "5")),
		fields("Close", agent+"Connection: close\r\nA: b\r\n"+gzip, closing, field("A", "b")),
		fields("Close, already said", agent+"Connection: x, Close\r\n"+gzip, closing, field("Connection", "x, Close")),
		fields("Close, said too late", agent+"Connection: close\r\nConnection: x\r\nConnection: close\r\n"+gzip, closing, field("Connection", "x", "close")),
		noKeepAlives(fields("no keep-alives", agent+gzip+"Connection: close\r\n")),
		noKeepAlives(fields("no keep-alives, and Close", agent+"Connection: close\r\n"+gzip, closing)),
		noKeepAlives(fields("no keep-alives, with keep-alive", agent+"Connection: keep-alive\r\n"+gzip+"Connection: close\r\n", field("Connection", "keep-alive"))),
		noKeepAlives(fields("no keep-alives, upgrade", agent+"Connection: Upgrade\r\nUpgrade: echo\r\n"+gzip, askUpgrade)),
		{name: "large head", act: twice("GET", nil, field("A", strings.Repeat("x", 100<<10))), shows: gotOK + "…" + reused},
		{name: "one request serves again, unchanged", act: sendOneRequestTwice, shows: "unchanged: true\n" + reused},
	})
}

func sendOneRequestTwice(s *session) {
	req := s.request("GET", nil, field("a", " padded "), query("q"))
	before := req.Clone(req.Context())
	s.fetch(req)
	s.fetch(req)
	s.note("unchanged: %t", reflect.DeepEqual(req, before))
}
