package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/silkpool/silkpool"
	"github.com/silkpool/silkpool/internal/test/wiretest"
)

// burstResult is what became of ten simultaneous events to one receiver.
type burstResult struct {
	reported map[string]int // how many events had each outcome
	received map[string]int // how often the receiver got each body
	refusals uint64
}

// sendBurst must run in a synctest bubble. The receiver calls respond for each event.
func sendBurst(ctx context.Context, respond func(*wiretest.Conn)) burstResult {
	var mu sync.Mutex
	result := burstResult{reported: map[string]int{}, received: map[string]int{}}
	count := func(counts map[string]int, key string) {
		mu.Lock()
		defer mu.Unlock()
		counts[key]++
	}

	var receivers sync.WaitGroup
	cfg := senderConfig(nil)
	cfg.DialContext = func(context.Context, string, string) (net.Conn, error) {
		client, server := net.Pipe()
		receivers.Go(func() {
			c := &wiretest.Conn{Conn: server, R: bufio.NewReader(server)}
			for req := c.Head(); req != nil; req = c.Head() {
				body, _ := io.ReadAll(req.Body)
				count(result.received, string(body))
				respond(c)
			}
		})
		return client, nil
	}
	q := &queue{sender: newSender(cfg), report: func(_ event, d delivery, err error) { count(result.reported, outcome(d, err)) }}
	q.sender.timeout = 2 * maxWait // so that a silent receiver keeps the pool full until the queue gives up
	for i := range 10 {
		q.add(ctx, event{"acme", "http://receiver.test", fmt.Sprint(i)})
	}
	q.wait()

	transport := q.sender.client.Transport.(*silkpool.Transport)
	transport.Close()
	receivers.Wait()
	result.refusals = transport.Stats().RefusedPerOrigin
	return result
}

func outcome(d delivery, err error) string {
	switch {
	case err == nil:
		return fmt.Sprint(d.status)
	case errors.Is(err, silkpool.ErrPoolFull):
		return "refused"
	case errors.Is(err, context.DeadlineExceeded):
		return "timed out"
	}
	return "failed"
}

func (r burstResult) want(t *testing.T, reported map[string]int, received int) {
	t.Helper()
	if !maps.Equal(r.reported, reported) || len(r.received) != received || r.refusals < 6 {
		t.Errorf("got %+v; want %v reported, %d received, and at least 6 refusals", r, reported, received)
	}
	for body, times := range r.received {
		if times != 1 {
			t.Errorf("event %s arrived %d times", body, times)
		}
	}
}

func TestRefusedEventsAreRequeuedAndArriveOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sendBurst(t.Context(), func(c *wiretest.Conn) {
			time.Sleep(time.Second)
			c.Send(wiretest.OK)
		}).want(t, map[string]int{"200": 10}, 10)
	})
}

func TestAnEventThatMayHaveArrivedIsNotRequeued(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sendBurst(t.Context(), func(c *wiretest.Conn) {
			time.Sleep(time.Second)
			c.Close()
		}).want(t, map[string]int{"failed": 10}, 10)
	})
}

func TestTheQueueGivesUpOnAPoolThatStaysFull(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sendBurst(t.Context(), (*wiretest.Conn).AwaitClose).want(t, map[string]int{"refused": 6, "timed out": 4}, 4)
	})
}

func TestRequeuedEventsEndWithTheirContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		sendBurst(ctx, (*wiretest.Conn).AwaitClose).want(t, map[string]int{"timed out": 10}, 4)
		if took := time.Since(began); took > time.Second+maxDelay {
			t.Errorf("the queue took %v", took)
		}
	})
}
