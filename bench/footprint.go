package main

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"runtime"
	"sync"
)

// footprintConns is the number of connections that a footprint is the mean of.
const footprintConns = 1000

// idleLayouts both end with footprintConns idle connections, in a pool of that size.
var idleLayouts = []workload{
	{title: "One origin", callers: footprintConns, reply: smallJSON},
	{title: "One for each origin", callers: footprintConns, reply: smallJSON, origins: footprintConns},
}

// footprint is what one plain connection holds, in bytes but for goroutines.
type footprint struct {
	layout, client string
	heap           float64 // upFront included
	upFront        float64 // the share of the heap that making the client took
	stack          float64
	goroutines     float64
}

// footprints calls measure for each layout, with those of silkpool and net/http that the plan has.
func (p *plan) footprints(s *site, layouts []workload, measure func(contender, *job) (footprint, error)) (all []footprint, err error) {
	for _, layout := range layouts {
		for _, who := range p.clients {
			if !who.isTransport() {
				continue
			}
			// The runtime never frees a goroutine's descriptor, so the first measurement
			// would charge the callers' descriptors to the connections.
			_, firstErr := measure(who, newJob(s, layout))
			got, err := measure(who, newJob(s, layout))
			if err = cmp.Or(firstErr, err); err != nil {
				return nil, fmt.Errorf("memory of %q with %s: %w", layout.title, who.name, err)
			}
			all = append(all, got)
		}
	}
	return all, nil
}

func idleFootprint(who contender, j *job) (footprint, error) {
	j.dial = j.dialTogether()
	empty := readMemory()
	c, err := who.open(j)
	if err != nil {
		return footprint{}, err
	}
	made := readMemory()
	err = j.sendInAll(c, j.callers)
	got := newFootprint(who, j, empty, made, readMemory())
	c.close()
	return got, cmp.Or(err, awaitGoroutines(empty.goroutines))
}

// newFootprint takes readings from before the client, with the client, and with its connections.
func newFootprint(who contender, j *job, empty, made, connected memory) footprint {
	conns := float64(j.conns())
	return footprint{
		layout: j.title, client: who.name,
		heap:       (connected.heap - empty.heap) / conns,
		upFront:    (made.heap - empty.heap) / conns,
		stack:      max(connected.stack-empty.stack, 0) / conns,
		goroutines: float64(connected.goroutines-empty.goroutines) / conns,
	}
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

// memory is what the process has in use.
type memory struct {
	heap, stack float64
	goroutines  int
}

func readMemory() memory {
	// It takes two collections to empty a sync.Pool, and one more after cleanups have run.
	for range 3 {
		runtime.GC()
	}
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return memory{float64(stats.HeapAlloc), float64(stats.StackInuse), runtime.NumGoroutine()}
}
