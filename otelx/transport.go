// Package otelx reports a [silkpool.Transport] to OpenTelemetry: a client span
// for each RoundTrip, the standard HTTP client metrics, and metrics of the pool.
//
// It uses the OpenTelemetry API only, and no other package of this module
// imports it. docs/telemetry.md lists every attribute and instrument.
package otelx

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.37.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/silkpool/silkpool"
	"github.com/silkpool/silkpool/internal/observe"
	"github.com/silkpool/silkpool/internal/task"
	"github.com/silkpool/silkpool/pool"
)

// Transport is a silkpool.Transport with telemetry, and has all its methods.
// It is safe for concurrent use. Make one with [NewTransport].
type Transport struct {
	base     *silkpool.Transport
	observed observe.Transport
	poolOnly bool

	servers    *servers
	spans      *spans
	propagator propagation.TextMapPropagator
	methods    knownMethods
	requests   *requestMetrics
	census     *census
}

// NewTransport wraps base, which may already be in use. Pool metrics cover all
// of base, so wrap it only once; spans and request metrics cover the requests
// that pass through the result. Close either one to end the reporting.
func NewTransport(base *silkpool.Transport, opts ...Option) (*Transport, error) {
	if base == nil {
		return nil, errors.New("otelx: the Transport is nil")
	}
	cfg, err := newConfig(opts)
	if err != nil {
		return nil, err
	}
	tracer := cfg.tracers.Tracer(scopeName, trace.WithInstrumentationVersion(scopeVersion()), trace.WithSchemaURL(semconv.SchemaURL))
	meter := cfg.meters.Meter(scopeName, metric.WithInstrumentationVersion(scopeVersion()), metric.WithSchemaURL(semconv.SchemaURL))
	t := &Transport{
		base: base, observed: observe.Of(base), poolOnly: cfg.poolOnly,
		servers: newServers(), spans: newSpans(tracer, cfg),
		propagator: cfg.propagator, methods: methodsFromEnvironment(),
	}
	if err := t.startMetrics(meter, cfg); err != nil {
		return nil, fmt.Errorf("otelx: %w", err)
	}
	return t, nil
}

// startMetrics attaches nothing to the meter or the pool unless it succeeds.
func (t *Transport) startMetrics(meter metric.Meter, cfg *config) (err error) {
	// Requests go by their Host field, which a reverse proxy's clients choose. They
	// have labels of their own, so that they cannot use up those of the pool.
	hosts, origins := newOrigins(cfg), newOrigins(cfg)
	if t.requests, err = newRequestMetrics(meter, hosts); err != nil {
		return err
	}
	conns, err := newConnMetrics(meter, origins)
	if err != nil {
		return err
	}
	if t.census, err = t.startCensus(meter, origins, cfg); err != nil {
		return err
	}
	conns.census = t.census
	t.observed.Subscribe(conns)
	return nil
}

// RoundTrip is [silkpool.Transport.RoundTrip] in a client span, which ends when
// the response body is read to its end, fails, is closed or is collected. The
// trace context is sent on a copy of req.
func (t *Transport) RoundTrip(req *http.Request) (resp *http.Response, err error) {
	if t.poolOnly {
		return t.base.RoundTrip(req)
	}
	c := t.begin(req)
	var conn observe.Conn
	err = errPanicked // unless the call below returns
	defer func() {
		if resp != nil {
			resp.Request = req
		}
		c.settle(resp, conn, err)
	}()
	resp, conn, err = t.observed.RoundTrip(&c.out)
	return resp, err
}

// Close is [silkpool.Transport.Close]. It also records the pool's final state
// and unregisters the metric callback: at once, or when the last exchange still
// in flight has ended.
func (t *Transport) Close() error {
	defer t.census.awaitRetirement(task.ClosedChan)
	return t.base.Close()
}

// Shutdown is [silkpool.Transport.Shutdown]. By the time it returns, the pool's
// final state is recorded and the metric callback is unregistered, unless a
// telemetry callback blocks for 250 ms beyond the end of ctx.
func (t *Transport) Shutdown(ctx context.Context) error {
	defer t.census.awaitRetirement(ctx.Done())
	return t.base.Shutdown(ctx)
}

// Reconfigure is [silkpool.Transport.Reconfigure]. The next collection reports the
// new limits, also if you call Reconfigure on the wrapped Transport.
func (t *Transport) Reconfigure(cfg silkpool.Config) error { return t.base.Reconfigure(cfg) }

// CloseIdleConnections is [silkpool.Transport.CloseIdleConnections].
func (t *Transport) CloseIdleConnections() { t.base.CloseIdleConnections() }

// Counts is [silkpool.Transport.Counts].
func (t *Transport) Counts() pool.Counts { return t.base.Counts() }

// Stats is [silkpool.Transport.Stats].
func (t *Transport) Stats() silkpool.Stats { return t.base.Stats() }

// Collect is [silkpool.Transport.Collect].
func (t *Transport) Collect() int { return t.base.Collect() }

// Maintain is [silkpool.Transport.Maintain].
func (t *Transport) Maintain(ctx context.Context) { t.base.Maintain(ctx) }

// Warm is [silkpool.Transport.Warm]. It makes no span.
func (t *Transport) Warm(ctx context.Context, url string, n int) error {
	return t.base.Warm(ctx, url, n)
}
