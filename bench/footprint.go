package main

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"runtime"
	"slices"
	"sync"
)

const idleConns = 1000

// idleLayouts both end with idleConns idle connections, in a pool of that size.
var idleLayouts = []workload{
	{title: "One origin", callers: idleConns, reply: smallJSON},
	{title: "One for each origin", callers: idleConns, reply: smallJSON, origins: idleConns},
}

// footprint is what one idle plain connection holds, in bytes but for goroutines.
type footprint struct {
	layout, client string
	heap           float64 // upFront included
	upFront        float64 // the share of the heap that making the client took
	stack          float64
	goroutines     float64
}

func (p *plan) weighIdle(s *site) (all []footprint, err error) {
	if !p.idle {
		return nil, nil
	}
	for _, layout := range idleLayouts {
		for _, who := range p.clients {
			if !slices.Contains([]string{silkpoolName, netHTTPName}, who.name) {
				continue
			}
			// The runtime never frees a goroutine's descriptor, so the first weighing
			// would charge the callers' descriptors to the connections.
			_, rehearsalErr := weigh(who, newJob(s, layout))
			got, err := weigh(who, newJob(s, layout))
			if err = cmp.Or(rehearsalErr, err); err != nil {
				return nil, fmt.Errorf("idle with %s: %w", who.name, err)
			}
			all = append(all, got)
		}
	}
	return all, nil
}

func weigh(who contender, j *job) (footprint, error) {
	j.dial = j.dialTogether()
	empty := readHoldings()
	c, err := who.open(j)
	if err != nil {
		return footprint{}, err
	}
	made := readHoldings()
	err = j.sendInAll(c, j.callers)
	idle := readHoldings()
	c.close()
	conns := float64(j.conns())
	return footprint{
		layout: j.title, client: who.name,
		heap:       (idle.heap - empty.heap) / conns,
		upFront:    (made.heap - empty.heap) / conns,
		stack:      max(idle.stack-empty.stack, 0) / conns,
		goroutines: float64(idle.goroutines-empty.goroutines) / conns,
	}, cmp.Or(err, settle(empty.goroutines))
}

// dialTogether holds each dial until all have begun, so no caller reuses another's connection.
func (j *job) dialTogether() func(context.Context, string, string) (net.Conn, error) {
	var begun sync.WaitGroup
	begun.Add(j.conns())
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		begun.Done()
		begun.Wait()
		return j.dialSite(ctx, network, addr)
	}
}

type holdings struct {
	heap, stack float64
	goroutines  int
}

func readHoldings() holdings {
	// It takes two collections to empty a sync.Pool, and one more after cleanups have run.
	for range 3 {
		runtime.GC()
	}
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	return holdings{float64(memory.HeapAlloc), float64(memory.StackInuse), runtime.NumGoroutine()}
}
