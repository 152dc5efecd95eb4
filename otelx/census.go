package otelx

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"

	"github.com/silkpool/silkpool"
	"github.com/silkpool/silkpool/internal/observe"
	"github.com/silkpool/silkpool/internal/task"
)

// retireGrace is how long Close waits for the last count, which runs the user's
// code and waits for any collection. It is also what Shutdown adds to its context.
const retireGrace = 250 * time.Millisecond

// census reads the pool's Stats at each collection, which costs requests nothing,
// and a last time when the pool has closed.
type census struct {
	base     *silkpool.Transport
	observed observe.Transport
	origins  *origins
	active   *activeRequests
	counters *poolCounters
	gauges   *poolGauges

	mu sync.Mutex // keeps an older snapshot from overwriting a newer one

	registration metric.Registration
	registered   atomic.Bool       // a collection may begin before registration is set
	closed       atomic.Bool       // the pool is known to be
	retire       func() *task.Task // acts once
}

// snapshot is the pool's Stats, with an entry for each label in use, if only of zeros.
type snapshot struct {
	silkpool.Stats
	slots            map[*label]slots
	originLimits     map[observe.Origin]int
	fullestPartition int
}

type slots struct {
	opening, active, idle int
	oldest                time.Duration
}

func (t *Transport) startCensus(meter metric.Meter, origins *origins, cfg *config) (*census, error) {
	counters, countersErr := newPoolCounters(meter, origins.pool)
	gauges, gaugesErr := newPoolGauges(meter, cfg)
	err := errors.Join(countersErr, gaugesErr)
	if err != nil {
		return nil, err
	}
	c := &census{base: t.base, observed: t.observed, origins: origins, active: t.requests.active, counters: counters, gauges: gauges}
	c.retire = sync.OnceValue(c.beginRetiring)
	c.registration, err = meter.RegisterCallback(c.collect, gauges.instruments()...)
	c.registered.Store(err == nil)
	return c, err
}

func (c *census) collect(_ context.Context, o metric.Observer) error {
	now := c.count()
	if now.Counts.Closed && c.registered.Load() {
		c.closed.Store(true) // the wrapper never hears of a Close of the wrapped Transport
	}
	c.retireIfEmpty()
	c.gauges.observe(o, now)
	return nil
}

// count takes a snapshot, and moves the synchronous instruments to it.
func (c *census) count() snapshot {
	c.observed.FlushEvents() // a dial can end after its request has returned

	c.mu.Lock()
	now := c.take()
	c.counters.set(now)
	c.mu.Unlock()

	c.counters.passOn()
	c.active.passOn()
	return now
}

func (c *census) take() snapshot {
	now := snapshot{Stats: c.base.Stats(), slots: map[*label]slots{}, originLimits: c.observed.OriginLimits()}
	if now.MaxPerPartition > 0 {
		now.fullestPartition = c.observed.FullestPartition()
	}
	for _, label := range c.origins.inUse() {
		now.slots[label] = slots{}
	}
	for _, o := range now.Origins {
		label := c.origins.label(parseOrigin(o.Origin))
		sum := now.slots[label]
		now.slots[label] = slots{sum.opening + o.Opening, sum.active + o.Leased, sum.idle + o.Idle, max(sum.oldest, o.OldestAge)}
	}
	return now
}

// retireIfEmpty follows the close of the pool and each slot that is freed after
// it. It returns nil while an exchange is in flight.
func (c *census) retireIfEmpty() *task.Task {
	if !c.closed.Load() || c.base.Counts().Total > 0 {
		return nil
	}
	return c.retire()
}

// beginRetiring takes the last count and unregisters. That needs a goroutine,
// since a callback cannot unregister itself.
func (c *census) beginRetiring() *task.Task {
	return goReporting(func() {
		defer c.unregister()
		c.active.unattended.Store(true)
		c.count()
	})
}

func (c *census) unregister() {
	defer c.gauges.instance.release()
	if err := c.registration.Unregister(); err != nil {
		otel.Handle(err)
	}
}

// awaitRetirement follows the close of the pool. It waits until patience is closed
// and retireGrace more, but never for an exchange in flight.
func (c *census) awaitRetirement(patience <-chan struct{}) {
	c.closed.Store(true)
	retiring := c.retireIfEmpty()
	if !retiring.Running() {
		return
	}
	select {
	case <-retiring.Done():
	case <-patience:
		task.Await(retiring.Done(), nil, retireGrace)
	}
}
