package otelx

import (
	"context"
	"sync/atomic"

	"go.opentelemetry.io/otel/metric"
)

// activeRequests is http.client.active_requests. Most requests come and go between
// two collections, so they change only an integer, which the census passes on.
type activeRequests struct {
	counter    metric.Int64UpDownCounter
	series     memo[activeKey, *activeSeries]
	unattended atomic.Bool // the census has retired, so each change is passed on at once
}

type activeKey struct {
	label  *label
	method string
}

type activeSeries struct {
	*series
	pending atomic.Int64
}

func (a *activeRequests) of(label *label, method string) *activeSeries {
	return a.series.get(activeKey{label, method}, func() *activeSeries {
		return &activeSeries{series: label.request(seriesKey{method: method})}
	})
}

func (a *activeRequests) add(s *activeSeries, n int64) {
	if s.pending.Add(n); a.unattended.Load() {
		a.passOn(s)
	}
}

func (a *activeRequests) flush() {
	for _, s := range a.series.all() {
		a.passOn(s)
	}
}

func (a *activeRequests) passOn(s *activeSeries) {
	a.counter.Add(context.Background(), s.pending.Swap(0), s.add...)
}
