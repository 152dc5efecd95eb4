package otelx

import (
	"sync/atomic"

	"go.opentelemetry.io/otel/metric"
)

// activeRequests is http.client.active_requests. Most requests come and go between
// two collections, so they change only an integer, which the census passes on.
type activeRequests struct {
	counter    metric.Int64UpDownCounter
	series     memo[activeKey, *tally]
	unattended atomic.Bool // the census has retired, so each change is passed on at once
}

type activeKey struct {
	label  *label
	method string
}

func (a *activeRequests) of(label *label, method string) *tally {
	return a.series.get(activeKey{label, method}, func() *tally {
		return &tally{counter: a.counter, attrs: label.with(methodAttr(method))}
	})
}

func (a *activeRequests) add(series *tally, n int64) {
	if series.value.Add(n); a.unattended.Load() {
		series.passOn()
	}
}

func (a *activeRequests) passOn() {
	for _, series := range a.series.all() {
		series.passOn()
	}
}
