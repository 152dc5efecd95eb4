package otelx_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/silkpool/silkpool"
	"github.com/silkpool/silkpool/internal/test/wait"
	"github.com/silkpool/silkpool/internal/test/wiretest"
	"github.com/silkpool/silkpool/otelx"
)

func TestASpanDescribesItsRequestAndConnection(t *testing.T) {
	server, r := wiretest.Serve(t, wiretest.Reply(wiretest.OK)), newFixture(t, silkpool.Config{})
	r.get(server.URL + "/a%2Fb")
	r.get(server.URL + "/a%2Fb")
	port := serverAttrs(server)["server.port"]
	for i, span := range r.ended(2) {
		same(t, "name", span.Name, "GET")
		same(t, "kind", span.SpanKind, trace.SpanKindClient)
		same(t, "status", span.Status, sdktrace.Status{})
		same(t, "attributes", attrsOf(span.Attributes), attrs{
			"http.request.method": "GET", "url.full": server.URL + "/a%2Fb",
			"server.address": "127.0.0.1", "server.port": port,
			"network.peer.address": "127.0.0.1", "network.peer.port": port,
			"network.protocol.version": "1.1", "http.response.status_code": "200",
			"silkpool.connection.reused": fmt.Sprint(i == 1),
		})
	}
}

func TestTheTraceContextIsSentOnACopyOfTheRequest(t *testing.T) {
	received := make(chan http.Header, 1)
	server := wiretest.Serve(t, func(c *wiretest.Conn) {
		received <- c.Request().Header
		c.Send(wiretest.OK)
	})
	r := newFixture(t, silkpool.Config{})
	ctx, parent := r.tracers.Tracer("test").Start(t.Context(), "parent")
	req := request(ctx, "GET", server.URL, nil)
	req.Header = http.Header{"Traceparent": {"stale"}, "Accept": {"text/plain"}}
	resp, err := r.RoundTrip(req)
	if err != nil {
		t.Fatal(err)
	}
	consume(resp)

	span, sent := r.ended(1)[0], wait.Receive(t, received)
	same(t, "parent", span.Parent.SpanID(), parent.SpanContext().SpanID())
	same(t, "traceparent", sent["Traceparent"],
		[]string{fmt.Sprintf("00-%s-%s-%s", span.SpanContext.TraceID(), span.SpanContext.SpanID(), span.SpanContext.TraceFlags())})
	same(t, "the caller's field", sent.Get("Accept"), "text/plain")
	same(t, "the caller's header", req.Header, http.Header{"Traceparent": {"stale"}, "Accept": {"text/plain"}})
	if resp.Request != req || req.Context() != ctx {
		t.Error("Response.Request is not the caller's request as it was")
	}
}

func TestEachRedirectHasASpanWithItsResendCount(t *testing.T) {
	server := wiretest.Serve(t, wiretest.Reply(wiretest.OK))
	for range 2 {
		server = wiretest.Serve(t, wiretest.Reply(redirectTo(server.URL)))
	}
	r := newFixture(t, silkpool.Config{})
	r.get(server.URL)
	var got []string
	for _, span := range r.ended(3) {
		all := attrsOf(span.Attributes)
		got = append(got, all["http.response.status_code"]+" "+span.Status.Code.String()+" "+all["http.request.resend_count"])
	}
	same(t, "hops", got, []string{"302 Unset ", "302 Unset 1", "200 Unset 2"})
	r.wantSamples("http.client.request.duration", serverAttrs(server).plus(attrs{"http.response.status_code": "302"}), 1)
}

func TestThroughAProxyThePeerIsTheProxyAndTheServerIsTheOrigin(t *testing.T) {
	proxy := wiretest.Serve(t, wiretest.Reply(wiretest.OK))
	r := newFixture(t, through("http://user:"+secret+"@"+proxy.Addr))
	r.get("http://origin.test/")
	origin := attrs{"server.address": "origin.test", "server.port": "80"}
	got := attrsOf(r.ended(1)[0].Attributes)
	same(t, "attributes", got, got.plus(origin).plus(attrs{"network.peer.address": "127.0.0.1", "network.peer.port": serverAttrs(proxy)["server.port"]}))
	r.wantOpen(origin, 0, 1)
	r.wantNoSecret()
}

func through(proxy string) silkpool.Config {
	return silkpool.Config{Proxy: func(*http.Request) (*url.URL, error) { return url.Parse(proxy) }}
}

func TestThePeerOfAUnixSocketIsItsPath(t *testing.T) {
	ln := wiretest.ListenUnix(t)
	path := ln.Addr().String()
	wiretest.ServeOn(t, ln, nil, wiretest.Reply(wiretest.OK))
	r := newFixture(t, silkpool.Config{UnixSockets: map[string]string{"daemon": path}})
	r.get("http://daemon/")
	same(t, "peer", attrsOf(r.ended(1)[0].Attributes)["network.peer.address"], path)
}

func TestMethodsAreNormalized(t *testing.T) {
	server := wiretest.Serve(t, wiretest.Reply(wiretest.OK))
	for _, c := range []struct{ known, method, want string }{
		{"", "", "GET GET "},
		{"", "QUERY", "QUERY QUERY "},
		{"", "PURGE", "HTTP _OTHER PURGE"},
		{"", "get", "HTTP _OTHER get"},
		{"PURGE, GET", "PURGE", "PURGE PURGE "},
		{"PURGE, GET", "POST", "HTTP _OTHER POST"},
	} {
		t.Setenv("OTEL_INSTRUMENTATION_HTTP_KNOWN_METHODS", c.known)
		r, req := newFixture(t, silkpool.Config{}), request(wait.Context(t, wait.Limit), "GET", server.URL, nil)
		req.Method = c.method
		consume(r.do(req))
		span := r.ended(1)[0]
		all := attrsOf(span.Attributes)
		same(t, "name, method and original", span.Name+" "+all["http.request.method"]+" "+all["http.request.method_original"], c.want)
		r.wantSamples("http.client.request.duration", attrs{"http.request.method": all["http.request.method"]}, 1)
	}
}

// wantFailure checks the one request that r has made.
func (r *fixture) wantFailure(errorType string) {
	r.t.Helper()
	span := r.ended(1)[0]
	same(r.t, "status", span.Status.Code, codes.Error)
	same(r.t, "error.type", attrsOf(span.Attributes)["error.type"], errorType)
	r.wantSamples("http.client.request.duration", attrs{"error.type": errorType}, 1)
	r.wantValue("http.client.active_requests", nil, 0)
}

func TestFailuresHaveShortFixedNames(t *testing.T) {
	serve := func(script func(*wiretest.Conn)) string { return wiretest.Serve(t, script).URL }
	silent, cut := serve((*wiretest.Conn).AwaitClose), serve(sendAndClose(halfResponse))
	held, _ := serveHeld(t)
	plain := wiretest.Serve(t, func(c *wiretest.Conn) { c.Send(wiretest.OK); c.AwaitClose() })
	refused := &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}
	noProxy := through(silent)
	noProxy.DialContext = failDial(refused).DialContext

	for _, c := range []struct {
		want, url string
		cfg       silkpool.Config
	}{
		{want: "404", url: serve(wiretest.Reply(status("404 Not Found")))},
		{want: "503", url: serve(wiretest.Reply(status("503 Busy")))},
		{"timeout", silent, silkpool.Config{ResponseHeaderTimeout: time.Millisecond}},
		{"stall_timeout", held.URL, silkpool.Config{StallTimeout: time.Millisecond}},
		{"opening_expired", "https" + silent[4:], silkpool.Config{OpenTimeout: time.Millisecond}},
		{"invalid_config", silent, silkpool.Config{MaxTotal: -1}},
		{"addr_denied", silent, silkpool.Config{AllowAddr: func(netip.AddrPort) bool { return false }}},
		{"dns", silent, failDial(&net.OpError{Op: "dial", Err: &net.DNSError{IsNotFound: true}})},
		{"connection_refused", silent, failDial(refused)},
		{"dial", silent, failDial(&net.OpError{Op: "dial", Err: os.ErrPermission})},
		{"canceled", silent, failDial(context.Canceled)},
		{want: "certificate_invalid", url: wiretest.ServeTLS(t, (*wiretest.Conn).AwaitClose).URL},
		{want: "tls", url: "https://" + plain.Addr},
		{"proxy_unreachable", "http://origin.test", noProxy},
		{"proxy_connect", "https://origin.test", through(serve(sendAndClose(status("407 No"))))},
		{"proxy_connect", "https://origin.test", through("socks5://" + plain.Addr)},
		{want: "connection_closed", url: serve(sendAndClose(""))},
		{want: "connection_closed", url: cut},
		{want: "decoder_failed", url: serve(sendAndClose("HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\n\r\nnot compressed at all"))},
		{want: "_OTHER", url: serve(sendAndClose("nonsense\r\n\r\n"))},
		{want: "_OTHER", url: "gopher://origin.test"},
	} {
		t.Run(c.want, func(t *testing.T) {
			r := newFixture(t, c.cfg)
			fetch(r.client, request(wait.Context(t, wait.Limit), "GET", c.url, nil))
			r.wantFailure(c.want)
		})
	}
}

func TestEveryKindOfDeadlineIsATimeout(t *testing.T) {
	const limit = 20 * time.Millisecond
	held, _ := serveHeld(t)
	for _, url := range []string{wiretest.Serve(t, (*wiretest.Conn).AwaitClose).URL, held.URL} {
		for _, cause := range []error{nil, errors.New("too slow")} {
			r := newFixture(t, silkpool.Config{})
			ctx, cancel := context.WithTimeoutCause(t.Context(), limit, cause)
			fetch(r.client, request(ctx, "GET", url, nil))
			cancel()
			r.wantFailure("timeout")
		}
		r := newFixture(t, silkpool.Config{})
		r.client.Timeout = limit
		fetch(r.client, request(wait.Context(t, wait.Limit), "GET", url, nil))
		r.wantFailure("timeout")
	}
}

func TestTheCallersOwnCancellationIsNoError(t *testing.T) {
	type canceler func(*http.Request) (_ *http.Request, cancel func())
	withCause := func(cause error) canceler {
		return func(req *http.Request) (*http.Request, func()) {
			ctx, cancel := context.WithCancelCause(req.Context())
			return req.WithContext(ctx), func() { cancel(cause) }
		}
	}
	byChannel := func(req *http.Request) (*http.Request, func()) {
		canceled := make(chan struct{})
		//lint:ignore SA1019 it still works, and is under test
		req.Cancel = canceled
		return req, func() { close(canceled) }
	}
	for name, cancelable := range map[string]canceler{"context": withCause(nil), "cause": withCause(errors.New("hedge won")), "channel": byChannel} {
		for _, when := range []string{"headers", "body"} {
			t.Run(name+" awaiting the "+when, func(t *testing.T) {
				r := newFixture(t, silkpool.Config{})
				ln := wiretest.Listen(t)
				req, cancel := cancelable(request(wait.Context(t, wait.Limit), "GET", "http://"+ln.Addr().String(), nil))
				wiretest.ServeOn(t, ln, nil, func(c *wiretest.Conn) {
					c.Request()
					if when == "headers" {
						cancel()
					} else {
						c.Send(halfResponse)
					}
					c.AwaitClose()
				})
				if resp, err := r.RoundTrip(req); err == nil {
					cancel()
					consume(resp)
				}
				span := r.ended(1)[0]
				same(t, "status", span.Status, sdktrace.Status{})
				same(t, "canceled", attrsOf(span.Attributes)["silkpool.request.canceled"], "true")
				same(t, "error.type", attrsOf(span.Attributes)["error.type"]+r.series("http.client.request.duration", nil).Attrs["error.type"], "")
			})
		}
	}
}

func TestAPanicInAHookEndsTheSpanAndGoesOn(t *testing.T) {
	r := newFixture(t, silkpool.Config{Proxy: func(*http.Request) (*url.URL, error) { panic("in the hook") }})
	defer func() {
		same(t, "panic", fmt.Sprint(recover()), "in the hook")
		r.wantFailure("panic")
	}()
	r.get("http://origin.test")
}

type closeFlag struct {
	io.Reader
	closed bool
}

func (b *closeFlag) Close() error {
	b.closed = true
	return nil
}

func TestInvalidRequestsFailAsTheyDoUnwrapped(t *testing.T) {
	valid, _ := url.Parse(wiretest.Serve(t, wiretest.Reply(wiretest.OK)).URL)
	for _, req := range []*http.Request{{Header: http.Header{}}, {URL: valid}} {
		r := newFixture(t, silkpool.Config{})
		_, want := new(silkpool.Transport).RoundTrip(req)
		body := &closeFlag{Reader: strings.NewReader("x")}
		req.Body = body
		_, got := r.RoundTrip(req)
		same(t, "error", fmt.Sprint(got), want.Error())
		same(t, "body closed", body.closed, true)
		r.wantFailure("_OTHER")
	}
}

func TestEveryFieldOfEveryPropagatorIsSent(t *testing.T) {
	received := make(chan http.Header, 1)
	server := wiretest.Serve(t, func(c *wiretest.Conn) {
		received <- c.Request().Header
		c.Send(wiretest.OK)
	})
	incoming := propagation.MapCarrier{"traceparent": "00-" + strings.Repeat("1", 32) + "-" + strings.Repeat("2", 16) + "-01", "tracestate": "a=b", "baggage": "c=d"}
	w3c := propagation.NewCompositeTextMapPropagator(propagation.TraceContext{}, propagation.Baggage{})
	r, req := newFixture(t, silkpool.Config{}, otelx.WithPropagators(w3c)), request(w3c.Extract(t.Context(), incoming), "GET", server.URL, nil)
	req.Header = http.Header{"Tracestate": {"stale"}, "Baggage": {"stale"}}
	consume(r.do(req))
	sent := wait.Receive(t, received)
	same(t, "fields", [][]string{sent["Tracestate"], sent["Baggage"]}, [][]string{{"a=b"}, {"c=d"}})
	same(t, "trace", sent.Get("Traceparent")[:35], incoming["traceparent"][:35])
}
