package otelx

import (
	"errors"
	"slices"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/silkpool/silkpool/pool"
)

// poolGauges are the figures of a census that end with it.
type poolGauges struct {
	pool      []attribute.KeyValue
	instance  instance
	ownLimits memo[string, ownLimit] // kept, since Stats shows an origin only while it holds a slot

	opening     metric.Int64ObservableUpDownCounter
	limit       metric.Int64ObservableUpDownCounter
	utilization metric.Float64ObservableGauge
	oldestLease metric.Float64ObservableGauge
}

// ownLimit is a limit from Config.Origins.
type ownLimit struct {
	origin []attribute.KeyValue
	limit  int
}

func newPoolGauges(meter metric.Meter, cfg *config) (*poolGauges, error) {
	opening, openingErr := meter.Int64ObservableUpDownCounter("silkpool.connections.opening", metric.WithUnit("{connection}"),
		metric.WithDescription("Number of connections that are being opened."))
	limit, limitErr := meter.Int64ObservableUpDownCounter("silkpool.connections.limit", metric.WithUnit("{connection}"),
		metric.WithDescription("The limits in force."))
	utilization, utilizationErr := meter.Float64ObservableGauge("silkpool.connections.utilization", metric.WithUnit("1"),
		metric.WithDescription("Share of the fullest limit of each kind that is opening or leased."))
	oldestLease, oldestErr := meter.Float64ObservableGauge("silkpool.connections.oldest_lease.age", metric.WithUnit("s"),
		metric.WithDescription("The longest that a connection now in use has been opening or leased."))
	return &poolGauges{
		pool: cfg.poolAttrs(), instance: instance{name: cfg.name},
		opening: opening, limit: limit, utilization: utilization, oldestLease: oldestLease,
	}, errors.Join(openingErr, limitErr, utilizationErr, oldestErr)
}

func (g *poolGauges) instruments() []metric.Observable {
	return []metric.Observable{g.opening, g.limit, g.utilization, g.oldestLease}
}

func (g *poolGauges) observe(o metric.Observer, now snapshot) {
	// Openings add up over pools of one name. The rest must be kept apart.
	instance := g.instance.attrs()
	for label, slots := range now.slots {
		o.ObserveInt64(g.opening, int64(slots.opening), label.with())
		o.ObserveFloat64(g.oldestLease, slots.oldest.Seconds(), label.with(instance...))
	}
	thisPool := slices.Concat(g.pool, instance)
	observeLimit := func(kind pool.Limit, limit int, utilization float64) {
		attrs := withAttrs(thisPool, limitAttr(kind))
		o.ObserveInt64(g.limit, int64(limit), attrs)
		o.ObserveFloat64(g.utilization, utilization, attrs)
	}
	var fullestOrigin float64
	for _, origin := range now.Origins {
		fullestOrigin = max(fullestOrigin, share(origin.Opening+origin.Leased, origin.MaxPerOrigin))
		if origin.MaxPerOrigin != now.MaxPerOrigin {
			g.ownLimits.get(origin.Origin, func() ownLimit { return ownLimit{originAttrs(parseOrigin(origin.Origin)), origin.MaxPerOrigin} })
		}
	}
	observeLimit(pool.LimitTotal, now.MaxTotal, share(now.Counts.Opening+now.Counts.Leased, now.MaxTotal))
	observeLimit(pool.LimitPerOrigin, now.MaxPerOrigin, fullestOrigin)
	if now.MaxPerPartition > 0 {
		observeLimit(pool.LimitPerPartition, now.MaxPerPartition, share(now.fullestPartition, now.MaxPerPartition))
	}
	for _, own := range g.ownLimits.all() {
		o.ObserveInt64(g.limit, int64(own.limit), withAttrs(slices.Concat(thisPool, own.origin), limitAttr(pool.LimitPerOrigin)))
	}
	// The idle limit refuses no request, so it has no utilization.
	o.ObserveInt64(g.limit, int64(now.MaxIdle), withAttrs(thisPool, limitAttr(pool.LimitIdle)))
}

// share allows for the limits of an invalid Config, which may be anything.
func share(used, limit int) float64 { return float64(used) / float64(max(limit, 1)) }
