package otelx_test

import (
	"fmt"
	"io"
	"math"
	"net/http"
	"runtime"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/silkpool/silkpool"
	"github.com/silkpool/silkpool/internal/test/wait"
	"github.com/silkpool/silkpool/internal/test/wiretest"
	"github.com/silkpool/silkpool/otelx"
)

func TestAResponseCountsForWhatArrivedNotWhatItDeclared(t *testing.T) {
	server := wiretest.Serve(t, wiretest.Reply(fmt.Sprintf("HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\nhello", int64(math.MaxInt64))))
	r := newFixture(t, silkpool.Config{})
	for range 2 {
		body := r.open(server.URL).Body
		io.ReadFull(body, make([]byte, 5))
		body.Close()
	}
	r.wantValue("http.client.response.body.size", nil, 10)
}

// A reverse proxy passes on the length that its own client declared.
func TestARequestCountsForWhatItGaveNotWhatItDeclared(t *testing.T) {
	server, r := wiretest.Serve(t, (*wiretest.Conn).AwaitClose), newFixture(t, silkpool.Config{})
	for range 2 {
		req := request(wait.Context(t, wait.Limit), "PUT", server.URL, io.MultiReader(strings.NewReader("hello")))
		req.ContentLength = math.MaxInt64
		fetch(r.client, req)
	}
	r.wantValue("http.client.request.body.size", nil, 10)
}

// serveStatusLines answers /1.1/200 with "HTTP/1.1 200".
func serveStatusLines(t *testing.T) *wiretest.Server {
	return wiretest.Serve(t, func(c *wiretest.Conn) {
		for req := c.Request(); req != nil; req = c.Request() {
			c.Send("HTTP/" + strings.ReplaceAll(req.URL.Path[1:], "/", " ") + " X\r\nConnection: keep-alive\r\nContent-Length: 0\r\n\r\n")
		}
	})
}

func TestOddStatusesAndVersionsMakeFewSeries(t *testing.T) {
	server, r := serveStatusLines(t), newBackend(t, sdkmetric.WithCardinalityLimit(0)).wrap(silkpool.New(silkpool.Config{}))
	r.get(server.URL + "/1.1/499")
	for status := 600; status < 1000; status++ {
		r.get(fmt.Sprintf("%s/%d.%d/%d", server.URL, 2+status%7, status%10, status))
	}
	r.get(server.URL + "/1.1/499")
	r.get(server.URL + "/1.1/503")

	same(t, "series", len(r.collect()["http.client.request.duration"].Points), 16+1+1)
	r.wantSamples("http.client.request.duration", attrs{"http.response.status_code": "499", "error.type": "499"}, 2)
	r.wantSamples("http.client.request.duration", attrs{"http.response.status_code": "503", "network.protocol.version": "1.1"}, 1)
	r.wantSamples("http.client.request.duration", attrs{"http.response.status_code": "", "network.protocol.version": "_OTHER", "error.type": "_OTHER"}, 400-15)
	span := attrsOf(r.ended(403)[400].Attributes)
	same(t, "the span", span, span.plus(attrs{"http.response.status_code": "999", "network.protocol.version": "7.9", "error.type": "999"}))
}

func TestAPeerCannotMakeTheWrapperKeepMemory(t *testing.T) {
	// The SDK keeps one series for each instrument, so the memory that stays is otelx's.
	oneSeries := sdkmetric.NewView(sdkmetric.Instrument{Name: "*"}, sdkmetric.Stream{AttributeFilter: attribute.NewAllowKeysFilter()})
	server := serveStatusLines(t)
	r := newBackend(t, sdkmetric.WithView(oneSeries)).wrap(silkpool.New(silkpool.Config{DialContext: dialTo(server), MaxTotal: 1}),
		otelx.WithTracerProvider(noopTracers))
	live := func() int {
		r.get(server.URL + "/1.1/200")
		r.collect()
		var memory runtime.MemStats
		runtime.GC()
		runtime.GC()
		runtime.ReadMemStats(&memory)
		return int(memory.HeapAlloc)
	}
	before := live()
	for status := 200; status < 1000; status++ {
		for _, version := range []string{"1.0", "1.1", "1.2"} {
			for _, method := range []string{"GET", "PUT", "DELETE"} {
				if http.StatusText(status) != "" || method == "GET" {
					r.RoundTrip(request(r.ctx, method, fmt.Sprintf("%s/%s/%d", server.URL, version, status), nil))
				}
			}
		}
	}
	for i := range 20 { // a redirect could name such hosts
		r.get(fmt.Sprintf("http://%d%s/1.1/200", i, strings.Repeat("a", 50_000)))
		r.get(fmt.Sprintf("http://a:%d%s/1.1/200", i+1, strings.Repeat("1", 50_000)))
	}
	if kept := live() - before; kept > 200_000 {
		t.Errorf("%d bytes are kept", kept)
	}
}

func TestALongRedirectIsCutShortOnItsSpan(t *testing.T) {
	long := strings.Repeat("a", 100_000)
	server := wiretest.Serve(t, func(c *wiretest.Conn) {
		c.Request()
		if c.N == 1 {
			c.Send(redirectTo("http://" + long + "/" + long))
		} else {
			c.Send(wiretest.OK)
		}
	})
	r := newFixture(t, silkpool.Config{DialContext: dialTo(server)})
	r.get(server.URL)
	span := attrsOf(r.ended(2)[1].Attributes)
	same(t, "lengths", []int{len(span["url.full"]), len(span["server.address"])}, []int{8192, 8192})
}

// A reverse proxy passes on the Host that its own client chose.
func TestHostFieldsCannotUseUpTheSeriesOfThePool(t *testing.T) {
	r := newFixture(t, silkpool.Config{DialContext: dialTo(wiretest.Serve(t, wiretest.Reply(wiretest.OK)))}, otelx.WithMaxOrigins(2))
	for i := range 5 {
		req := request(wait.Context(t, wait.Limit), "GET", "http://a.test", nil)
		req.Host = fmt.Sprint("host", i)
		consume(r.do(req))
	}
	r.get("http://b.test")
	r.wantSamples("http.client.request.duration", attrs{"server.address": "_OTHER"}, 4)
	r.wantOpen(attrs{"server.address": "b.test"}, 0, 1)
}
