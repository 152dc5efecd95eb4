package otelx_test

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/silkpool/silkpool"
	"github.com/silkpool/silkpool/internal/test/wait"
	"github.com/silkpool/silkpool/internal/test/wiretest"
	"github.com/silkpool/silkpool/otelx"
)

func (b *backend) otelhttpClient(base http.RoundTripper) *http.Client {
	return &http.Client{Transport: otelhttp.NewTransport(base, otelhttp.WithTracerProvider(b.tracers), otelhttp.WithMeterProvider(b.meters))}
}

// fromOldOtelhttp tells the versions before 0.72, which follow the conventions less closely.
func fromOldOtelhttp(span tracetest.SpanStub) bool {
	var major, minor int
	fmt.Sscanf(span.InstrumentationScope.Version, "%d.%d", &major, &minor)
	return major == 0 && minor < 72
}

// disagreements adds to differ the keys that both have, with unequal values.
func disagreements(t *testing.T, differ map[string]bool, ours, theirs attrs) {
	t.Helper()
	for _, key := range []string{"http.request.method", "server.address"} {
		if ours[key] == "" || theirs[key] == "" {
			t.Errorf("%s is missing from %v or %v", key, ours, theirs)
		}
	}
	for key, value := range ours {
		if other, both := theirs[key]; both && other != value {
			differ[key] = true
		}
	}
}

func TestAttributesAgreeWithOtelhttpButForTheListedDifferences(t *testing.T) {
	serve := func(reply string) *wiretest.Server { return wiretest.Serve(t, wiretest.Reply(reply)) }
	ok := serve(wiretest.OK)
	toOK := silkpool.Config{DialContext: dialTo(ok)}
	for name, c := range map[string]struct {
		method, url, body string
		cfg               silkpool.Config
		differ            []string
		differedOnce      string // in old versions of otelhttp
	}{
		"GET":            {method: "GET", url: ok.URL + "/a%2Fb"},
		"POST":           {method: "POST", url: ok.URL, body: "payload"},
		"unknown method": {method: "PURGE", url: ok.URL, differedOnce: "http.request.method"},
		"userinfo":       {method: "GET", url: "http://u:p@" + ok.Addr},
		"default port":   {method: "GET", url: "http://origin.test/", cfg: toOK},
		"IPv6":           {method: "GET", url: "http://[::1]:8080/", cfg: toOK},
		"proxy":          {method: "GET", url: "http://origin.test:81/", cfg: through(ok.URL)},
		"redirect":       {method: "GET", url: serve(redirectTo(ok.URL)).URL},
		"404":            {method: "GET", url: serve(status("404 Not Found")).URL},
		"500":            {method: "DELETE", url: serve(status("500 Oops")).URL},
		"HTTP/1.0":       {method: "GET", url: serve("HTTP/1.0 204 No Content\r\n\r\n").URL, differedOnce: "network.protocol.version"},

		"query":             {method: "GET", url: ok.URL + "?a=b", differ: []string{"url.full"}},
		"fragment":          {method: "GET", url: ok.URL + "#f", differ: []string{"url.full"}},
		"lower-case method": {method: "get", url: ok.URL, differ: []string{"http.request.method"}},
		"empty method":      {url: ok.URL, differ: []string{"http.request.method"}},
		"upper-case host":   {method: "GET", url: "http://Origin.test", cfg: toOK, differ: []string{"server.address"}},
		"failure":           {method: "GET", url: ok.URL, cfg: failDial(io.EOF), differ: []string{"error.type"}},
	} {
		t.Run(name, func(t *testing.T) {
			ours, theirs, base := newFixture(t, c.cfg), newBackend(t), silkpool.New(c.cfg)
			defer base.Close()
			for _, client := range []*http.Client{ours.client, theirs.otelhttpClient(base)} {
				req := request(wait.Context(t, wait.Limit), "GET", c.url, strings.NewReader(c.body))
				req.Method = c.method
				fetch(client, req)
			}
			differ := map[string]bool{}
			spans := theirs.spans.GetSpans()
			for i, span := range ours.ended(len(spans)) {
				same(t, "status", span.Status.Code, spans[i].Status.Code)
				same(t, "kind", span.SpanKind, spans[i].SpanKind)
				disagreements(t, differ, attrsOf(span.Attributes), attrsOf(spans[i].Attributes))
			}
			all := theirs.collect()
			same(t, "otelhttp's unit of duration", all["http.client.request.duration"].Unit, "s")
			for name, in := range all {
				same(t, "unit", ours.collect()[name].Unit, in.Unit)
				for _, p := range in.Points {
					own := ours.series(name, attrs{"http.response.status_code": p.Attrs["http.response.status_code"]})
					disagreements(t, differ, own.Attrs, p.Attrs)
					if own.Count != p.Count || in.Unit == "By" && own.Value != p.Value {
						t.Errorf("%s: ours is %+v, theirs %+v", name, own, p)
					}
				}
			}
			if fromOldOtelhttp(spans[0]) {
				delete(differ, c.differedOnce)
			}
			same(t, "differences", slices.Sorted(maps.Keys(differ)), c.differ)
		})
	}
}

func TestErrorsStayDistinctUnderOtelhttp(t *testing.T) {
	held, _ := serveHeld(t)
	b, base := newBackend(t), silkpool.New(silkpool.Config{MaxPerOrigin: 1})
	expiring := silkpool.New(silkpool.Config{OpenTimeout: time.Millisecond})
	resp, err := base.RoundTrip(request(wait.Context(t, wait.Limit), "GET", held.URL, nil))
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	fail := func(base *silkpool.Transport, url string, want error) {
		t.Helper()
		if err := fetch(b.otelhttpClient(base), request(wait.Context(t, wait.Limit), "GET", url, nil)); !errors.Is(err, want) {
			t.Fatalf("got %v, want %v", err, want)
		}
	}
	fail(base, held.URL, silkpool.ErrPoolFull)
	base.Close()
	fail(base, held.URL, silkpool.ErrPoolClosed)
	fail(silkpool.New(silkpool.Config{MaxIdle: -1}), held.URL, silkpool.ErrInvalidConfig)
	fail(expiring, "https://"+wiretest.Serve(t, (*wiretest.Conn).AwaitClose).Addr, silkpool.ErrOpeningExpired)

	var onSpans []string
	for _, span := range b.ended(4) {
		onSpans = append(onSpans, attrsOf(span.Attributes)["error.type"])
	}
	if fromOldOtelhttp(b.ended(4)[0]) {
		// It names errors by their Go types, and only on spans.
		same(t, "distinct error types of spans", len(slices.Compact(slices.Sorted(slices.Values(onSpans)))), 4)
		return
	}
	same(t, "error types of spans", onSpans, []string{"pool_full", "pool_closed", "invalid_config", "opening_expired"})
	onMetrics := map[string]bool{}
	for _, p := range b.collect()["http.client.request.duration"].Points {
		onMetrics[p.Attrs["error.type"]] = true
	}
	same(t, "distinct error types of metrics", len(onMetrics), 4)
}

func TestPoolMetricsAloneAddNothingToOtelhttp(t *testing.T) {
	server, r := wiretest.Serve(t, wiretest.Reply(wiretest.OK)), newFixture(t, silkpool.Config{}, otelx.WithPoolMetricsOnly())
	r.client = r.otelhttpClient(r.Transport)
	r.get(server.URL)
	same(t, "the span's source", r.ended(1)[0].InstrumentationScope.Name, otelhttp.ScopeName)
	r.wantSamples("http.client.request.duration", nil, 1)
	same(t, "active requests", r.collect()["http.client.active_requests"].Points, nil)
	r.wantSamples("silkpool.connection.lease.duration", serverAttrs(server), 1)
	r.wantOpen(serverAttrs(server), 0, 1)
}
