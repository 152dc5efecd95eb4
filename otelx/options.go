package otelx

import (
	"fmt"
	"slices"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
)

const defaultMaxOrigins = 100

// Option configures [NewTransport].
type Option func(*config)

type config struct {
	tracers    trace.TracerProvider
	meters     metric.MeterProvider
	propagator propagation.TextMapPropagator
	name       string
	poolOnly   bool
	maxOrigins int
	redactor   redactor
}

// WithTracerProvider sets where spans go. Without it, or with nil, they go to
// the global provider.
func WithTracerProvider(provider trace.TracerProvider) Option {
	return func(c *config) { c.tracers = provider }
}

// WithMeterProvider sets where metrics go. Without it, or with nil, they go to
// the global provider.
func WithMeterProvider(provider metric.MeterProvider) Option {
	return func(c *config) { c.meters = provider }
}

// WithPropagators sets how the trace context is sent. Without it, or with nil, the
// global propagator is used. That one sends nothing until the program sets it.
func WithPropagators(propagators propagation.TextMapPropagator) Option {
	return func(c *config) { c.propagator = propagators }
}

// WithName puts the attribute silkpool.pool.name on every span and metric. Use it
// to tell several Transports apart.
func WithName(name string) Option {
	return func(c *config) { c.name = name }
}

// WithPoolMetricsOnly leaves spans, propagation and request metrics to other
// instrumentation, such as otelhttp. RoundTrip then only passes the request on.
func WithPoolMetricsOnly() Option {
	return func(c *config) { c.poolOnly = true }
}

// WithMaxOrigins sets how many origins get metric series of their own: the first
// n to be seen. The rest share the server.address "_OTHER". The default is 100.
func WithMaxOrigins(n int) Option {
	return func(c *config) { c.maxOrigins = n }
}

// WithQueryValues keeps the values of the named query parameters in url.full.
// A name must match as the URL spells it. All other values are redacted.
func WithQueryValues(names ...string) Option {
	names = slices.Clone(names)
	return func(c *config) { c.redactor.keep = append(c.redactor.keep, names...) }
}

// WithoutURLPath cuts url.full down to its scheme, host and port, for services
// that put secrets in the path, as webhooks do.
func WithoutURLPath() Option {
	return func(c *config) { c.redactor.originOnly = true }
}

func newConfig(opts []Option) (*config, error) {
	c := &config{maxOrigins: defaultMaxOrigins}
	for _, apply := range opts {
		apply(c)
	}
	if c.maxOrigins < 0 {
		return nil, fmt.Errorf("otelx: WithMaxOrigins is %d, want 0 or more", c.maxOrigins)
	}
	if c.tracers == nil {
		c.tracers = otel.GetTracerProvider()
	}
	if c.meters == nil {
		c.meters = otel.GetMeterProvider()
	}
	if c.propagator == nil {
		c.propagator = otel.GetTextMapPropagator()
	}
	return c, nil
}

// poolAttrs returns what every span and metric of the pool carries.
func (c *config) poolAttrs() []attribute.KeyValue {
	if c.name == "" {
		return nil
	}
	return []attribute.KeyValue{poolNameKey.String(c.name)}
}
