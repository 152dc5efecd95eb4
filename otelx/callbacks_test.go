package otelx_test

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/propagation"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	tracenoop "go.opentelemetry.io/otel/trace/noop"

	"github.com/silkpool/silkpool"
	"github.com/silkpool/silkpool/internal/test/wiretest"
	"github.com/silkpool/silkpool/otelx"
)

// trap is a user's callback that misbehaves once, when telemetry reaches its site.
type trap struct {
	site, how string
	armed     atomic.Bool
	sprung    chan struct{}
	unblock   chan struct{}
	callers   sync.WaitGroup
}

// eachTrap runs test for every way to misbehave at each site.
func eachTrap(t *testing.T, sites []string, test func(*testing.T, *trap)) {
	for _, site := range sites {
		for _, how := range []string{"panics", "exits", "blocks"} {
			t.Run(site+" "+how, func(t *testing.T) {
				p := &trap{site: site, how: how, sprung: make(chan struct{}), unblock: make(chan struct{})}
				p.armed.Store(true)
				defer p.release()
				test(t, p)
			})
		}
	}
}

func (p *trap) reach(site string) {
	if site != p.site || !p.armed.Swap(false) {
		return
	}
	close(p.sprung)
	switch p.how {
	case "panics":
		panic("in the callback")
	case "exits":
		runtime.Goexit()
	}
	<-p.unblock
}

// spring runs work as a caller that recovers. It returns once work is blocked in
// the trap, or has ended.
func (p *trap) spring(work func()) {
	p.callers.Go(func() {
		defer func() { recover() }()
		work()
	})
	if <-p.sprung; p.how != "blocks" {
		p.callers.Wait()
	}
}

// release ends a block, and awaits the caller.
func (p *trap) release() {
	select {
	case <-p.unblock:
	default:
		close(p.unblock)
	}
	p.callers.Wait()
}

func (p *trap) ShouldSample(sdktrace.SamplingParameters) sdktrace.SamplingResult {
	p.reach("sampler")
	return sdktrace.SamplingResult{Decision: sdktrace.RecordAndSample}
}
func (p *trap) Description() string                             { return "trap" }
func (p *trap) OnStart(context.Context, sdktrace.ReadWriteSpan) { p.reach("OnStart") }
func (p *trap) OnEnd(sdktrace.ReadOnlySpan)                     { p.reach("OnEnd") }
func (p *trap) Shutdown(context.Context) error                  { return nil }
func (p *trap) ForceFlush(context.Context) error                { return nil }

type trappedPropagator struct {
	propagation.TraceContext
	trap *trap
}

func (p trappedPropagator) Inject(context.Context, propagation.TextMapCarrier) {
	p.trap.reach("propagator")
}

// rig reaches the trap from the sampler, a span processor, the propagator, and
// the AttributeFilter of each instrument, whose site is the instrument's name.
func (p *trap) rig(t *testing.T, opts ...otelx.Option) *rig {
	b := newBackend(t, sdkmetric.WithView(func(in sdkmetric.Instrument) (sdkmetric.Stream, bool) {
		return sdkmetric.Stream{Name: in.Name, AttributeFilter: func(attribute.KeyValue) bool {
			p.reach(in.Name)
			return true
		}}, true
	}))
	b.tracers = sdktrace.NewTracerProvider(sdktrace.WithSampler(p), sdktrace.WithSyncer(b.spans), sdktrace.WithSpanProcessor(p))
	return b.wrap(silkpool.New(silkpool.Config{MaxTotal: 1}), append(opts, otelx.WithPropagators(trappedPropagator{trap: p}))...)
}

// countedCloser is a request body of a type that the Transport does not know.
type countedCloser struct {
	io.Reader
	closes atomic.Int64
}

func (b *countedCloser) Close() error {
	b.closes.Add(1)
	return nil
}

func TestACallbackOfARequestLosesNeitherItsSlotNorItsBodies(t *testing.T) {
	sites := []string{"sampler", "OnStart", "propagator", "OnEnd", "http.client.request.duration", "http.client.response.body.size"}
	eachTrap(t, sites, func(t *testing.T, p *trap) {
		server, _ := serveHeld(t)
		r, upload := p.rig(t), &countedCloser{Reader: strings.NewReader("up")}
		var kept *http.Response // so that the collector cannot free the slot
		p.spring(func() {
			if kept, _ = r.RoundTrip(request(t.Context(), "PUT", server.URL, upload)); kept != nil {
				kept.Body.Close()
			}
		})
		same(t, "slots", r.Counts().Total, 0)
		r.open(server.URL).Body.Close()

		p.release()
		eventually(t, "the request body is closed once", func() bool { return upload.closes.Load() == 1 })
		r.wantValue("http.client.active_requests", attrs{"http.request.method": "GET"}, 0)
		if p.site != "sampler" && p.site != "OnStart" { // else no span reached us
			r.wantValue("http.client.active_requests", attrs{"http.request.method": "PUT"}, 0)
			r.ended(2)
		}
		runtime.KeepAlive(kept)
	})
}

func TestACallbackOfAConnectionLosesNoSlot(t *testing.T) {
	sites := []string{"silkpool.connection.open.duration", "silkpool.connection.lease.duration", "http.client.connection.duration", "silkpool.connections.closed"}
	eachTrap(t, sites, func(t *testing.T, p *trap) {
		server, _ := serveHeld(t)
		r, upload := p.rig(t), &countedCloser{Reader: strings.NewReader("up")}
		p.spring(func() {
			if resp, err := r.RoundTrip(request(t.Context(), "PUT", server.URL, upload)); err == nil {
				resp.Body.Close()
			}
		})
		p.release()
		same(t, "slots", r.Counts().Total, 0)
		eventually(t, "the request body is closed once", func() bool { return upload.closes.Load() == 1 })
		r.wantValue("http.client.active_requests", nil, 0)
		r.ended(1)
	})
}

// unsampled is a TracerProvider whose spans record nothing, but reach a trap as they end.
type unsampled struct {
	tracenoop.TracerProvider
	trap *trap
}

func (u unsampled) Tracer(string, ...trace.TracerOption) trace.Tracer {
	return unsampledTracer{trap: u.trap}
}

type unsampledTracer struct {
	tracenoop.Tracer
	trap *trap
}

func (u unsampledTracer) Start(ctx context.Context, _ string, _ ...trace.SpanStartOption) (context.Context, trace.Span) {
	return ctx, unsampledSpan{trap: u.trap}
}

type unsampledSpan struct {
	tracenoop.Span
	trap *trap
}

func (u unsampledSpan) End(...trace.SpanEndOption) { u.trap.reach("End") }

func TestAResponseThatACallbackKeepsFromItsCallerIsClosed(t *testing.T) {
	eachTrap(t, []string{"End"}, func(t *testing.T, p *trap) {
		server, _ := serveHeld(t)
		r := p.rig(t, otelx.WithTracerProvider(unsampled{trap: p}), otelx.WithMeterProvider(noopMeters))
		p.spring(func() { r.open(server.URL).Body.Close() })
		p.release()
		same(t, "slots", r.Counts().Total, 0)
		same(t, "leaks", r.Stats().Leaked, 0)
	})
}

func TestACallbackOfADroppedBodyDoesNotStopTheReclaimingOfOthers(t *testing.T) {
	eachTrap(t, []string{"OnEnd", "http.client.request.duration"}, func(t *testing.T, p *trap) {
		server, _ := serveHeld(t)
		r := p.rig(t)
		r.open(wiretest.Serve(t, wiretest.Reply(wiretest.OK)).URL)
		eventually(t, "the trap is sprung", func() bool { return !p.armed.Load() })
		r.open(server.URL)
		eventually(t, "the next body is reclaimed", func() bool { return r.Stats().Leaked == 1 && r.Counts().Total == 0 })
		p.release()
		eventually(t, "both spans end", func() bool { return len(r.spans.GetSpans()) == 2 })
	})
}

var censusSites = []string{"http.client.open_connections", "http.client.active_requests", "silkpool.requests.refused", "silkpool.connections.limit"}

func TestACallbackOfACollectionHoldsUpNothingAndSpoilsNoCount(t *testing.T) {
	eachTrap(t, censusSites, func(t *testing.T, p *trap) {
		server, _ := serveHeld(t)
		r := p.rig(t)
		held := r.open(server.URL)
		fetch(r.client, request(t.Context(), "GET", server.URL, nil))
		p.spring(func() { r.reader.Collect(t.Context(), new(metricdata.ResourceMetrics)) })
		held.Body.Close()
		r.Close()

		p.release()
		r.wantOpen(attrs{}, 0, 0)
		r.wantValue("http.client.active_requests", nil, 0)
		r.wantValue("silkpool.requests.refused", attrs{"silkpool.limit": "per_origin"}, 1)
	})
}

func TestACallbackOfTheLastCountDoesNotHoldShutdown(t *testing.T) {
	eachTrap(t, censusSites[:1], func(t *testing.T, p *trap) {
		r := p.rig(t)
		r.get(wiretest.Serve(t, wiretest.Reply(wiretest.OK)).URL)
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		r.Shutdown(ctx)
		<-p.sprung
		p.release()
		eventually(t, "the callback is gone", func() bool { return r.collect()["silkpool.connections.limit"].Points == nil })
	})
}

func TestACallbackOfACollectionMayCloseTheTransport(t *testing.T) {
	var r *rig
	var called atomic.Bool
	r = newBackend(t, sdkmetric.WithView(sdkmetric.NewView(sdkmetric.Instrument{Name: "silkpool.requests.refused"},
		sdkmetric.Stream{AttributeFilter: func(attribute.KeyValue) bool {
			return called.Swap(true) || r.Close() == nil
		}}))).wrap(silkpool.New(silkpool.Config{}))
	r.collect()
	same(t, "closed", r.Counts().Closed, true)
}

func TestABodyDroppedInABubbleIsLeftAlone(t *testing.T) {
	client, server := net.Pipe()
	var collected atomic.Bool
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, silkpool.Config{DisableKeepAlives: true, DialContext: func(context.Context, string, string) (net.Conn, error) { return client, nil }})
		go func() {
			http.ReadRequest(bufio.NewReader(server))
			io.WriteString(server, wiretest.OK)
		}()
		runtime.AddCleanup(r.open("http://origin.test"), func(collected *atomic.Bool) { collected.Store(true) }, &collected)
		for !collected.Load() {
			runtime.GC()
		}
		runtime.GC()
		r.ended(0)
	})
}
