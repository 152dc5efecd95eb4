package otelx

import (
	"context"
	"errors"
	"sync"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.37.0"
	"go.opentelemetry.io/otel/semconv/v1.37.0/httpconv"

	"github.com/silkpool/silkpool"
	"github.com/silkpool/silkpool/internal/observe"
	"github.com/silkpool/silkpool/pool"
)

// census reads the pool's Stats at each collection, which costs requests nothing.
//
// An observed series vanishes with its callback, and a backend would be left
// with the last count from before Close. So open connections and refusals are
// synchronous instruments, which the census brings up to date by adding the
// difference, and which keep their final values once it has retired.
type census struct {
	base    *silkpool.Transport
	origins *origins
	active  *activeRequests

	open    metric.Int64UpDownCounter
	refused metric.Int64Counter
	opening metric.Int64ObservableUpDownCounter
	limit   metric.Int64ObservableUpDownCounter

	// finish takes the last count and unregisters; finishLater first awaits the
	// pool, on a goroutine. Each acts once.
	finish, finishLater func()

	mu       sync.Mutex // orders the snapshots of several readers
	reported snapshot
}

type snapshot struct {
	stats silkpool.Stats
	slots map[*label]slots
}

type slots struct{ opening, active, idle int64 }

func startCensus(meter metric.Meter, origins *origins, active *activeRequests, base *silkpool.Transport) (*census, error) {
	open, openErr := httpconv.NewClientOpenConnections(meter)
	refused, refusedErr := meter.Int64Counter("silkpool.requests.refused", metric.WithUnit("{request}"),
		metric.WithDescription("Number of requests refused because the pool was full."))
	opening, openingErr := meter.Int64ObservableUpDownCounter("silkpool.connections.opening", metric.WithUnit("{connection}"),
		metric.WithDescription("Number of connections that are being opened."))
	limit, limitErr := meter.Int64ObservableUpDownCounter("silkpool.connections.limit", metric.WithUnit("{connection}"),
		metric.WithDescription("The limits in force."))
	if err := errors.Join(openErr, refusedErr, openingErr, limitErr); err != nil {
		return nil, err
	}
	c := &census{base: base, origins: origins, active: active, open: open.Inst(), refused: refused, opening: opening, limit: limit}
	return c, c.register(meter)
}

func (c *census) register(meter metric.Meter) (err error) {
	var registration metric.Registration
	registered := make(chan struct{}) // a collection may begin before RegisterCallback returns
	defer close(registered)
	c.finish = sync.OnceFunc(func() {
		<-registered
		c.active.unattended.Store(true)
		c.update()
		if err := registration.Unregister(); err != nil {
			otel.Handle(err)
		}
	})
	c.finishLater = sync.OnceFunc(func() {
		go func() {
			<-observe.Of(c.base).Done()
			c.finish()
		}()
	})
	registration, err = meter.RegisterCallback(c.observe, c.opening, c.limit)
	return err
}

// retire follows the close of the pool. Exchanges still in flight are counted to their end.
func (c *census) retire() {
	if c.base.Counts().Total == 0 {
		c.finish()
	} else {
		c.finishLater()
	}
}

func (c *census) observe(_ context.Context, o metric.Observer) error {
	now := c.update()
	for label, count := range now.slots {
		o.ObserveInt64(c.opening, count.opening, label.with())
	}
	o.ObserveInt64(c.limit, int64(now.stats.MaxTotal), c.withLimit(pool.LimitTotal))
	o.ObserveInt64(c.limit, int64(now.stats.MaxPerOrigin), c.withLimit(pool.LimitPerOrigin))
	o.ObserveInt64(c.limit, int64(now.stats.MaxIdle), c.withLimit(pool.LimitIdle))
	if now.stats.Counts.Closed {
		// The wrapper may never hear of that, and a callback cannot unregister itself.
		c.finishLater()
	}
	return nil
}

// update takes a snapshot, and moves the synchronous instruments to it.
func (c *census) update() snapshot {
	c.mu.Lock()
	defer c.mu.Unlock()
	ctx, before, now := context.Background(), c.reported, c.take()
	for label, count := range now.slots {
		c.open.Add(ctx, count.active-before.slots[label].active, label.with(semconv.HTTPConnectionStateActive))
		c.open.Add(ctx, count.idle-before.slots[label].idle, label.with(semconv.HTTPConnectionStateIdle))
	}
	c.refused.Add(ctx, int64(now.stats.RefusedTotal-before.stats.RefusedTotal), c.withLimit(pool.LimitTotal))
	c.refused.Add(ctx, int64(now.stats.RefusedPerOrigin-before.stats.RefusedPerOrigin), c.withLimit(pool.LimitPerOrigin))
	c.active.flush()
	c.reported = now
	return now
}

// take is called under c.mu. It gives every label in use an entry, if only of zeros.
func (c *census) take() snapshot {
	now := snapshot{stats: c.base.Stats(), slots: map[*label]slots{}}
	for _, label := range c.origins.own() {
		now.slots[label] = slots{}
	}
	if _, used := c.reported.slots[c.origins.overflow]; used {
		now.slots[c.origins.overflow] = slots{}
	}
	for _, o := range now.stats.Origins {
		label := c.origins.label(parseOrigin(o.Origin))
		sum := now.slots[label]
		now.slots[label] = slots{sum.opening + int64(o.Opening), sum.active + int64(o.Leased), sum.idle + int64(o.Idle)}
	}
	return now
}

func (c *census) withLimit(limit pool.Limit) metric.MeasurementOption {
	return withAttrs(c.origins.pool, limitKey.String(string(limit)))
}
