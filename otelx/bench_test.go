package otelx_test

import (
	"context"
	"math/rand/v2"
	"net/http"
	"testing"
	"time"

	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/silkpool/silkpool"
	"github.com/silkpool/silkpool/internal/test/wiretest"
	"github.com/silkpool/silkpool/otelx"
)

// contender is one way to send a GET.
type contender struct {
	name string
	get  func()
}

// contenders returns a bare Transport, one in otelhttp and one in otelx.
func contenders(tb testing.TB, providers string) []contender {
	var tracers trace.TracerProvider = noopTracers
	var meters metric.MeterProvider = noopMeters
	if providers == "sdk" {
		tracers = sdktrace.NewTracerProvider(sdktrace.WithSyncer(tracetest.NewNoopExporter()))
		meters = sdkmetric.NewMeterProvider(sdkmetric.WithReader(sdkmetric.NewManualReader()))
	}
	pool := func() *silkpool.Transport {
		base := silkpool.New(silkpool.Config{})
		tb.Cleanup(func() { base.Close() })
		return base
	}
	w3c := propagation.TraceContext{}
	theirs := otelhttp.NewTransport(pool(), otelhttp.WithTracerProvider(tracers), otelhttp.WithMeterProvider(meters), otelhttp.WithPropagators(w3c))
	ours, err := otelx.NewTransport(pool(), otelx.WithTracerProvider(tracers), otelx.WithMeterProvider(meters), otelx.WithPropagators(w3c))
	if err != nil {
		tb.Fatal(err)
	}
	req := request(context.Background(), "GET", wiretest.Serve(tb, answerWithoutParsing).URL+"/items?page=2", nil)
	req.Header.Set("Accept", "application/json")
	via := func(transport http.RoundTripper) func() {
		client := &http.Client{Transport: transport}
		return func() {
			if err := fetch(client, req); err != nil {
				tb.Fatal(err)
			}
		}
	}
	return []contender{{"bare", via(pool())}, {"otelhttp", via(theirs)}, {"otelx", via(ours)}}
}

// answerWithoutParsing keeps the server's allocations out of the count.
func answerWithoutParsing(c *wiretest.Conn) {
	reply := []byte(wiretest.OK)
	for {
		line, err := c.R.ReadSlice('\n')
		if err != nil {
			return
		}
		if string(line) == "\r\n" {
			c.Write(reply)
		}
	}
}

func TestAllocatesNoMoreThanOtelhttp(t *testing.T) {
	for _, providers := range []string{"sdk", "noop"} {
		all := contenders(t, providers)
		if theirs, ours := testing.AllocsPerRun(200, all[1].get), testing.AllocsPerRun(200, all[2].get); ours > theirs {
			t.Errorf("with %s providers: %v allocations, and %v through otelhttp", providers, ours, theirs)
		}
	}
}

// BenchmarkOverhead reports what each wrapper adds to a bare request. They take
// turns in short bursts, so that a change in the machine's load hits all alike,
// and in random order, so that none always inherits the garbage of another.
func BenchmarkOverhead(b *testing.B) {
	const burst = 100
	for _, providers := range []string{"sdk", "noop"} {
		b.Run(providers, func(b *testing.B) {
			all := contenders(b, providers)
			spent := make([]time.Duration, len(all))
			order := rand.New(rand.NewPCG(1, 2))
			for b.Loop() {
				for _, i := range order.Perm(len(all)) {
					began := time.Now()
					for range burst {
						all[i].get()
					}
					spent[i] += time.Since(began)
				}
			}
			requests, bareAllocs := float64(b.N*burst), testing.AllocsPerRun(burst, all[0].get)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(spent[0])/requests, "bare-ns")
			for i := 1; i < len(all); i++ {
				b.ReportMetric(float64(spent[i]-spent[0])/requests, all[i].name+"-added-ns")
				b.ReportMetric(testing.AllocsPerRun(burst, all[i].get)-bareAllocs, all[i].name+"-added-allocs")
			}
		})
	}
}

// BenchmarkGet runs one contender at a time, for a profiler or an instruction count.
func BenchmarkGet(b *testing.B) {
	for _, c := range contenders(b, "sdk") {
		b.Run(c.name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				c.get()
			}
		})
	}
}
