package otelx_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"go.opentelemetry.io/otel/codes"
	metricnoop "go.opentelemetry.io/otel/metric/noop"
	tracenoop "go.opentelemetry.io/otel/trace/noop"

	"github.com/silkpool/silkpool"
	"github.com/silkpool/silkpool/drain"
	"github.com/silkpool/silkpool/internal/test/fakeio"
	"github.com/silkpool/silkpool/internal/test/wait"
	"github.com/silkpool/silkpool/internal/test/wiretest"
	"github.com/silkpool/silkpool/otelx"
)

var (
	noopTracers = tracenoop.NewTracerProvider()
	noopMeters  = metricnoop.NewMeterProvider()
)

func TestTheWrapperHasEveryMethodOfTheTransport(t *testing.T) {
	signatures := func(v reflect.Value) map[string]string {
		all := map[string]string{}
		for method, bound := range v.Methods() {
			all[method.Name] = bound.Type().String()
		}
		return all
	}
	same(t, "methods", signatures(reflect.ValueOf(new(otelx.Transport))), signatures(reflect.ValueOf(new(silkpool.Transport))))
}

func TestPoolMethodsReachThePool(t *testing.T) {
	server, r := wiretest.Serve(t, wiretest.Reply(wiretest.OK)), newFixture(t, silkpool.Config{IdleConnTimeout: time.Nanosecond})
	r.get(server.URL)
	r.client.CloseIdleConnections()
	r.get(server.URL)
	wait.UntilCollected(t, "Collect closes it", func() bool { return r.Collect() == 1 })
	r.get(server.URL)
	go r.Maintain(t.Context())
	wait.UntilCollected(t, "Maintain closes it", func() bool { return r.Counts().Total == 0 })
	same(t, "closed", r.Stats().Closed, map[string]uint64{"pruned": 1, "expired": 2})
}

func TestReceiptsSeeThroughTheWrapper(t *testing.T) {
	server, r := wiretest.Serve(t, wiretest.Reply(wiretest.OK)), newFixture(t, silkpool.Config{})
	r.get(server.URL)
	ctx, sent := silkpool.WithReceipt(wait.Context(t, wait.Limit))
	consume(r.do(request(ctx, "GET", server.URL, nil)))
	r.Close()
	ctx, refused := silkpool.WithReceipt(wait.Context(t, wait.Limit))
	fetch(r.client, request(ctx, "GET", server.URL, nil))
	same(t, "reused, and not sent twice", []bool{sent.Reused(), sent.NotSent(), refused.NotSent()}, []bool{true, false, true})
	r.wantSamples("http.client.request.duration", attrs{"error.type": "pool_closed"}, 1)
}

func TestAnEmptyBodyIsNoBodyAndEndsItsSpanAtOnce(t *testing.T) {
	server, r := wiretest.Serve(t, wiretest.Reply("HTTP/1.0 200 OK\r\nContent-Length: 99\r\n\r\n")), newFixture(t, silkpool.Config{})
	same(t, "is NoBody", r.do(request(wait.Context(t, wait.Limit), "HEAD", server.URL, nil)).Body == http.NoBody, true)
	r.ended(1)
	r.wantValue("http.client.response.body.size", attrs{"network.protocol.version": "1.0"}, 0)
}

func TestASpanEndsOnceAtEOFOrClose(t *testing.T) {
	server, r := wiretest.Serve(t, wiretest.Reply(wiretest.OK)), newFixture(t, silkpool.Config{})
	read, unread := r.open(server.URL), r.open(server.URL)
	if _, writable := read.Body.(io.Writer); writable {
		t.Error("an ordinary body is writable")
	}
	r.ended(0)
	io.ReadAll(read.Body)
	r.ended(1)
	for _, body := range []io.ReadCloser{read.Body, unread.Body, unread.Body} {
		body.Close()
		body.Read(make([]byte, 1))
	}
	same(t, "status", r.ended(2)[1].Status.Code, codes.Unset)
	r.wantValue("http.client.active_requests", nil, 0)
	r.wantValue("http.client.response.body.size", nil, 4)
}

func TestABodyThatOutlivesThePoolStillEndsItsRequest(t *testing.T) {
	r := newFixture(t, silkpool.Config{})
	resp := r.open(wiretest.Serve(t, wiretest.Reply(wiretest.OK)).URL)
	r.Close()
	r.wantValue("http.client.active_requests", nil, 1)
	consume(resp)
	r.wantValue("http.client.active_requests", nil, 0)
}

func TestClosingUnderABlockedReadIsNoError(t *testing.T) {
	server, _ := serveHeld(t)
	r := newFixture(t, silkpool.Config{})
	body := r.open(server.URL).Body
	io.ReadFull(body, make([]byte, 5))
	go body.Close()
	if _, err := io.ReadAll(body); err == nil {
		t.Error("the read was not interrupted")
	}
	wait.UntilCollected(t, "the span ends", func() bool { return len(r.spans.GetSpans()) > 0 })
	same(t, "status", r.ended(1)[0].Status.Code, codes.Unset)
}

func TestTheSizeOfADecodedResponseIsThatOnTheWire(t *testing.T) {
	var packed bytes.Buffer
	zip := gzip.NewWriter(&packed)
	zip.Write(make([]byte, 5000))
	zip.Close()
	reply := fmt.Sprintf("HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nContent-Length: %d\r\n\r\n%s", packed.Len(), &packed)
	r := newFixture(t, silkpool.Config{})
	r.get(wiretest.Serve(t, wiretest.Reply(reply)).URL)
	r.wantValue("http.client.response.body.size", nil, float64(packed.Len()))
}

func TestADroppedBodyIsReclaimedAndEndsItsSpan(t *testing.T) {
	streamed, _ := serveHeld(t)
	for leaks, server := range []*wiretest.Server{wiretest.Serve(t, wiretest.Reply(wiretest.OK)), streamed} {
		r := newFixture(t, silkpool.Config{})
		resp := r.open(server.URL)
		dropped := time.Now()
		runtime.KeepAlive(resp)
		wait.UntilCollected(t, "the body is collected", func() bool { return len(r.spans.GetSpans()) > 0 && r.Counts().Leased == 0 })

		span := r.ended(1)[0]
		same(t, "dropped", attrsOf(span.Attributes)["silkpool.body.dropped"], "true")
		same(t, "the span waited for the collector", span.EndTime.After(dropped), false)
		r.wantValue("http.client.active_requests", nil, 0)
		wait.UntilCollected(t, "the leak is counted", func() bool { return r.series("silkpool.bodies.leaked", nil).Value == float64(leaks) })
	}
}

func serveUpgrade(t *testing.T) *http.Request {
	server := wiretest.Serve(t, func(c *wiretest.Conn) {
		c.Request()
		c.Send("HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n")
		all, _ := io.ReadAll(c.R)
		c.Send(string(all))
		<-t.Context().Done()
	})
	req := request(wait.Context(t, wait.Limit), "GET", server.URL, nil)
	req.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {"echo"}}
	return req
}

type halfCloser interface {
	io.ReadWriteCloser
	CloseWrite() error
}

func TestAnUpgradedBodyCanBeWrittenAndHalfClosed(t *testing.T) {
	r := newFixture(t, silkpool.Config{})
	stream := r.do(serveUpgrade(t)).Body.(halfCloser)
	_, writeErr := io.WriteString(stream, "ping")
	closeErr := stream.CloseWrite()
	echo := make([]byte, 4)
	_, err := io.ReadFull(stream, echo)
	if errors.Join(writeErr, closeErr, err) != nil || string(echo) != "ping" {
		t.Fatalf("got %q, %v, %v, %v", echo, writeErr, closeErr, err)
	}
	r.ended(0)
	r.wantOpen(attrs{}, 0, 0)
	r.wantValue("silkpool.connections.closed", attrs{"silkpool.close.reason": "upgraded"}, 1)
	stream.Close()
	same(t, "status", r.ended(1)[0].Status.Code, codes.Unset)
	r.wantValue("http.client.response.body.size", nil, 4)
}

func TestAFailedWriteToAnUpgradedBodyFailsTheSpan(t *testing.T) {
	r := newFixture(t, silkpool.Config{})
	stream := r.do(serveUpgrade(t)).Body.(halfCloser)
	defer stream.Close()
	stream.CloseWrite()
	if _, err := io.WriteString(stream, "late"); err == nil {
		t.Fatal("the write succeeded")
	}
	same(t, "status", r.ended(1)[0].Status.Code, codes.Error)
}

func TestDrainsStayExact(t *testing.T) {
	const rest = "5;x=y\r\nhello\r\n0\r\nSum: 1\r\n\r\n"
	for _, c := range []struct {
		limit int
		want  error
	}{{len(rest), nil}, {len(rest) - 1, drain.ErrCapReached}} {
		gotHeaders := make(chan struct{})
		server := wiretest.Serve(t, func(c *wiretest.Conn) {
			c.Request()
			c.Send("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
			select {
			case <-gotHeaders:
				c.Send(rest)
			case <-t.Context().Done():
			}
			c.AwaitClose()
		})
		r := newFixture(t, silkpool.Config{})
		resp := r.open(server.URL)
		close(gotHeaders)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		got, err := drain.Response(ctx, resp, int64(c.limit))
		cancel()
		if err != c.want || got.Reusable != (err == nil) || err == nil && got.WireBytes != int64(len(rest)) {
			t.Errorf("with a cap of %d: got %+v, %v", c.limit, got, err)
		}
		same(t, "status", r.ended(1)[0].Status.Code, codes.Unset)
	}
}

func TestCancellingADrainIsNoError(t *testing.T) {
	server, _ := serveHeld(t)
	r := newFixture(t, silkpool.Config{})
	resp := r.open(server.URL)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	body := resp.Body
	resp.Body = struct {
		io.Reader
		io.Closer
	}{fakeio.ReaderFunc(func(p []byte) (int, error) {
		defer cancel()
		return body.Read(p)
	}), body}
	if _, err := drain.Response(ctx, resp, 0); err != context.Canceled {
		t.Fatalf("got %v", err)
	}
	same(t, "status", r.ended(1)[0].Status.Code, codes.Unset)
}

func TestTrailersPassBothWaysAndAStreamedUploadIsCounted(t *testing.T) {
	server := wiretest.Serve(t, func(c *wiretest.Conn) {
		sum := c.Request().Trailer.Get("Sum")
		c.Send("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\nEcho: " + sum + "\r\n\r\n")
	})
	trailer := http.Header{"Sum": nil}
	atEnd := fakeio.ReaderFunc(func([]byte) (int, error) {
		trailer.Set("Sum", "42")
		return 0, io.EOF
	})
	req := request(wait.Context(t, wait.Limit), "PUT", server.URL, io.MultiReader(iotest.OneByteReader(strings.NewReader("streamed")), atEnd))
	req.Trailer = trailer
	r := newFixture(t, silkpool.Config{})
	resp := r.do(req)
	consume(resp)
	same(t, "trailer", resp.Trailer, http.Header{"Echo": {"42"}})
	r.wantValue("http.client.request.body.size", nil, 8)
	r.wantValue("http.client.response.body.size", nil, 2)
}

func TestEitherSignalWorksWithoutTheOther(t *testing.T) {
	server := wiretest.Serve(t, wiretest.Reply(wiretest.OK))
	traced := newFixture(t, silkpool.Config{}, otelx.WithMeterProvider(noopMeters))
	traced.get(server.URL)
	traced.ended(1)
	metered := newFixture(t, silkpool.Config{}, otelx.WithTracerProvider(noopTracers))
	metered.get(server.URL)
	metered.wantValue("http.client.response.body.size", nil, 2)
}
