package otelx

import (
	"cmp"
	"maps"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.37.0"

	"github.com/silkpool/silkpool/internal/observe"
)

// origins hands out the labels of metric series. A label is never taken back,
// since a cumulative series would outlive it.
type origins struct {
	pool     []attribute.KeyValue
	limit    int
	overflow *label

	mu     sync.RWMutex
	labels map[observe.Origin]*label
}

func newOrigins(cfg *config) *origins {
	pool := cfg.poolAttrs()
	return &origins{
		pool: pool, limit: cfg.maxOrigins, labels: map[observe.Origin]*label{},
		overflow: newLabel(pool, semconv.ServerAddress(other), semconv.ServerPort(0)),
	}
}

// label returns the label of origin, or the shared one if there is no room for it.
func (o *origins) label(origin observe.Origin) *label {
	o.mu.RLock()
	known, full := o.labels[origin], len(o.labels) >= o.limit
	o.mu.RUnlock()
	if known != nil || full || origin.Host == "" {
		return cmp.Or(known, o.overflow)
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.labels[origin] == nil && len(o.labels) < o.limit {
		// These are slices of a whole URL, which is not ours to keep.
		origin.Host, origin.Port = strings.Clone(origin.Host), strings.Clone(origin.Port)
		o.labels[origin] = newLabel(o.pool,
			semconv.ServerAddress(exportable(origin.Host)), semconv.ServerPort(portOf(origin)), semconv.URLScheme(origin.Scheme()))
	}
	return cmp.Or(o.labels[origin], o.overflow)
}

// own returns the labels that stand for one origin each.
func (o *origins) own() []*label {
	o.mu.RLock()
	defer o.mu.RUnlock()
	return slices.Collect(maps.Values(o.labels))
}

// label is an origin as metrics show it. It keeps the attribute sets that every
// request needs, as building one costs more than recording with it.
type label struct {
	attrs   []attribute.KeyValue
	*series // of attrs alone

	requests memo[seriesKey, *series]
}

type seriesKey struct {
	method string
	outcome
}

// series is one attribute set, in the forms that instruments take without allocating.
type series struct {
	add    []metric.AddOption
	record []metric.RecordOption
}

func newSeries(set metric.MeasurementOption) *series {
	return &series{add: []metric.AddOption{set}, record: []metric.RecordOption{set}}
}

func newLabel(pool []attribute.KeyValue, server ...attribute.KeyValue) *label {
	l := &label{attrs: slices.Concat(pool, server)}
	l.series = newSeries(l.with())
	return l
}

func (l *label) with(extra ...attribute.KeyValue) metric.MeasurementOption {
	return withAttrs(l.attrs, extra...)
}

func (l *label) request(key seriesKey) *series {
	return l.requests.get(key, func() *series {
		method := []attribute.KeyValue{semconv.HTTPRequestMethodKey.String(key.method)}
		return newSeries(l.with(key.appendTo(method)...))
	})
}

func withAttrs(common []attribute.KeyValue, extra ...attribute.KeyValue) metric.MeasurementOption {
	return metric.WithAttributeSet(attribute.NewSet(slices.Concat(common, extra)...))
}

// originOf returns the origin under which the pool counts u, or none if it would refuse u.
func originOf(u *url.URL) observe.Origin {
	if u == nil || u.Scheme != "http" && u.Scheme != "https" {
		return observe.Origin{}
	}
	return observe.OriginOf(u)
}

// parseOrigin undoes observe.Origin.String.
func parseOrigin(text string) observe.Origin {
	scheme, addr, _ := strings.Cut(text, "://")
	host, port, _ := net.SplitHostPort(addr)
	return observe.Origin{Secure: scheme == "https", Host: host, Port: port}
}

func portOf(origin observe.Origin) int {
	port, _ := strconv.Atoi(origin.Port)
	return port
}
