package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/silkpool/silkpool"
)

const (
	firstDelay = 20 * time.Millisecond
	maxDelay   = 2 * time.Second
	maxWait    = time.Minute // after this long, a refusal is final
)

type event struct{ tenant, url, body string }

// queue delivers events, and requeues those that the pool refuses. Without it, ten
// simultaneous events to one origin would lose six, since MaxPerOrigin is 4.
//
// It keeps events in memory, and not in order. If yours are in a job queue, put a
// refused event back there, and do not count that as a failure of the receiver.
type queue struct {
	sender *sender
	// report gets the final result of each event. Calls may be concurrent.
	report  func(event, delivery, error)
	pending sync.WaitGroup
}

// add starts the delivery of e, and returns at once.
func (q *queue) add(ctx context.Context, e event) {
	q.pending.Add(1)
	go q.attempt(ctx, e, firstDelay, time.Now().Add(maxWait))
}

// wait returns when every event has been reported.
func (q *queue) wait() { q.pending.Wait() }

func (q *queue) attempt(ctx context.Context, e event, delay time.Duration, deadline time.Time) {
	result, err := q.sender.deliver(ctx, e.tenant, e.url, e.body)
	// The sender follows no redirect, so a refusal means that nothing was sent.
	// After other errors, the receiver may already have the event.
	if errors.Is(err, silkpool.ErrPoolFull) && time.Now().Before(deadline) {
		// The random part keeps events that were refused together from returning together.
		time.AfterFunc(delay/2+rand.N(delay/2), func() { q.attempt(ctx, e, min(2*delay, maxDelay), deadline) })
		return
	}
	q.report(e, result, err)
	q.pending.Done()
}
