package e2e

import (
	"context"
	"testing"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/metric/noop"

	"github.com/silkpool/silkpool"
	"github.com/silkpool/silkpool/otelx"
)

// hookTelemetry calls at with "Opened", "Returned" or "Closed" whenever otelx
// records that of one of tr's connections.
func hookTelemetry(t *testing.T, tr *silkpool.Transport, at func(event string)) {
	t.Helper()
	if _, err := otelx.NewTransport(tr, otelx.WithPoolMetricsOnly(), otelx.WithMeterProvider(hookedProvider{at: at})); err != nil {
		t.Fatal(err)
	}
}

var eventOfHistogram = map[string]string{
	"silkpool.connection.open.duration":  "Opened",
	"silkpool.connection.lease.duration": "Returned",
	"http.client.connection.duration":    "Closed",
}

type hookedProvider struct {
	noop.MeterProvider
	at func(string)
}

func (p hookedProvider) Meter(string, ...metric.MeterOption) metric.Meter {
	return hookedMeter{at: p.at}
}

type hookedMeter struct {
	noop.Meter
	at func(string)
}

func (m hookedMeter) Float64Histogram(name string, _ ...metric.Float64HistogramOption) (metric.Float64Histogram, error) {
	if event := eventOfHistogram[name]; event != "" {
		return hookedHistogram{record: func() { m.at(event) }}, nil
	}
	return noop.Float64Histogram{}, nil
}

type hookedHistogram struct {
	noop.Float64Histogram
	record func()
}

func (h hookedHistogram) Enabled(context.Context) bool                            { return true }
func (h hookedHistogram) Record(context.Context, float64, ...metric.RecordOption) { h.record() }
