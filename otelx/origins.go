package otelx

import (
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.37.0"

	"github.com/silkpool/silkpool/internal/observe"
)

// origins hands out the labels of metric series. A label is kept for good,
// since the SDK never forgets a cumulative series.
type origins struct {
	pool       []attribute.KeyValue
	limit      int
	overflow   *label
	overflowed atomic.Bool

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
	own, full := o.labels[origin], len(o.labels) >= o.limit
	o.mu.RUnlock()
	if own == nil && !full && plausible(origin) {
		own = o.add(origin)
	}
	if own == nil {
		o.overflowed.Store(true)
		return o.overflow
	}
	return own
}

// plausible rules out a host or port that is too long to be real. A redirect can
// name a host of a megabyte.
func plausible(origin observe.Origin) bool {
	return origin.Host != "" && len(origin.Host) <= 255 && len(origin.Port) <= len("65535")
}

// add returns nil if there is no room.
func (o *origins) add(origin observe.Origin) *label {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.labels[origin] == nil && len(o.labels) < o.limit {
		// These are slices of a whole URL, which the label must not keep in memory.
		origin.Host, origin.Port = strings.Clone(origin.Host), strings.Clone(origin.Port)
		o.labels[origin] = newLabel(o.pool, originAttrs(origin)...)
	}
	return o.labels[origin]
}

// inUse returns the labels that have been handed out.
func (o *origins) inUse() []*label {
	o.mu.RLock()
	defer o.mu.RUnlock()
	labels := slices.Collect(maps.Values(o.labels))
	if o.overflowed.Load() {
		labels = append(labels, o.overflow)
	}
	return labels
}

// maxCachedSeries is how many attribute sets of requests a label keeps.
const maxCachedSeries = 64

// label is an origin as metrics show it. It keeps the attribute sets that every
// request needs, as building one costs more than recording with it.
type label struct {
	attrs   []attribute.KeyValue
	*series // of attrs alone

	requests cache[seriesKey, *series]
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
	l.requests.limit = maxCachedSeries
	l.series = newSeries(l.with())
	return l
}

func (l *label) with(extra ...attribute.KeyValue) metric.MeasurementOption {
	return withAttrs(l.attrs, extra...)
}

func (l *label) request(key seriesKey) *series {
	return l.requests.get(key, func() *series {
		method := []attribute.KeyValue{methodAttr(key.method)}
		return newSeries(l.with(key.appendTo(method)...))
	})
}

func withAttrs(common []attribute.KeyValue, extra ...attribute.KeyValue) metric.MeasurementOption {
	return metric.WithAttributeSet(attribute.NewSet(slices.Concat(common, extra)...))
}

func originAttrs(origin observe.Origin) []attribute.KeyValue {
	return []attribute.KeyValue{semconv.ServerAddress(exportable(origin.Host)), semconv.ServerPort(portOf(origin)), semconv.URLScheme(origin.Scheme())}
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
