package otelx

import (
	"context"
	"sync/atomic"

	"go.opentelemetry.io/otel/metric"
)

// adder is a synchronous counter, of either kind.
type adder interface {
	Add(context.Context, int64, ...metric.AddOption)
}

// tally is one series of a synchronous counter, whose value we keep ourselves and
// pass on when asked. Changing it runs none of the meter's code.
type tally struct {
	value atomic.Int64

	counter adder
	attrs   metric.AddOption
	asked   atomic.Bool
	passing atomic.Bool // whoever sets it owns passed
	passed  int64
}

// passOn brings the counter up to date. If another goroutine is doing so, it
// leaves the job to that one, which may be blocked in a user's AttributeFilter.
func (t *tally) passOn() {
	t.asked.Store(true)
	for t.asked.Load() && t.passing.CompareAndSwap(false, true) {
		t.addDifference()
	}
}

func (t *tally) addDifference() {
	defer t.passing.Store(false)
	t.asked.Store(false)
	value := t.value.Load()
	t.counter.Add(context.Background(), value-t.passed, t.attrs)
	t.passed = value // after a panic, the next call makes up for this one
}
