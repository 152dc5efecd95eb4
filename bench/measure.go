package main

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"
	"sync"
	"time"
)

const (
	warmPasses = 3 // over each caller's requests, at least
	warmShare  = 8 // the warm-up also lasts this fraction of the measured time

	// strayGoroutines may outlive a closed client. So few do not affect the next
	// measurement, and waiting for fasthttp's would take a second each time.
	strayGoroutines = 8
	goroutineWait   = 30 * time.Second
)

// sample is one client's figures for one workload in one round. Times are in microseconds.
type sample struct {
	cpu      float64 // per request
	allocs   float64 // per request
	bytes    float64 // allocated, per request
	rate     float64 // requests a second
	p50, p99 float64
	dials    int64 // after the warm-up
}

// usage is a reading of the counters that a sample is the difference of.
type usage struct {
	at     time.Time
	cpu    time.Duration
	allocs uint64
	bytes  uint64
	dials  int64
}

func (j *job) usage() usage {
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	return usage{time.Now(), processCPU(), memory.Mallocs, memory.TotalAlloc, j.dials.Load()}
}

func measure(who contender, j *job, length time.Duration) (sample, error) {
	// Otherwise this client would pay for collecting and scavenging the last one's heap.
	debug.FreeOSMemory()
	goroutines := runtime.NumGoroutine()
	c, err := who.open(j)
	if err != nil {
		return sample{}, err
	}
	got, err := j.drive(c, length)
	c.close()
	return got, cmp.Or(err, awaitGoroutines(goroutines+strayGoroutines))
}

// drive warms up and measures on the same goroutines, so that their stacks grow before it measures.
func (j *job) drive(c client, length time.Duration) (sample, error) {
	callers, err := j.prepareCallers(c)
	if err != nil {
		return sample{}, err
	}
	var (
		warmed, finished   sync.WaitGroup
		ignored, latencies histogram
		before             usage
	)
	errs, start, warmStart := make([]error, len(callers)), make(chan struct{}), time.Now()
	warmed.Add(len(callers))
	for i, sends := range callers {
		finished.Go(func() {
			errs[i] = sends.repeat(warmPasses*len(sends), warmStart, length/warmShare, &ignored)
			warmed.Done()
			<-start
			if errs[i] == nil {
				errs[i] = sends.repeat(1, before.at, length, &latencies)
			}
		})
	}
	warmed.Wait()
	before = j.usage()
	close(start)
	finished.Wait()
	return newSample(before, j.usage(), &latencies), cmp.Or(errs...)
}

// caller holds the requests that one goroutine sends in turn.
type caller []func() error

func (j *job) prepareCallers(c client) ([]caller, error) {
	callers := make([]caller, j.callers)
	for i := range callers {
		for _, u := range j.urls(i) {
			send, err := c.prepare(u)
			if err != nil {
				return nil, err
			}
			callers[i] = append(callers[i], send)
		}
	}
	return callers, nil
}

// repeat sends at least so many requests, and goes on until length after start.
func (sends caller) repeat(atLeast int, start time.Time, length time.Duration, latencies *histogram) error {
	for sent, began := 0, time.Since(start); sent < atLeast || began < length; sent++ {
		if err := sends[sent%len(sends)](); err != nil {
			return err
		}
		ended := time.Since(start)
		latencies.add(ended - began)
		began = ended
	}
	return nil
}

func newSample(before, after usage, latencies *histogram) sample {
	requests := float64(latencies.count())
	return sample{
		cpu:    micros(after.cpu-before.cpu) / requests,
		allocs: float64(after.allocs-before.allocs) / requests,
		bytes:  float64(after.bytes-before.bytes) / requests,
		rate:   requests / after.at.Sub(before.at).Seconds(),
		p50:    micros(latencies.quantile(0.50)),
		p99:    micros(latencies.quantile(0.99)),
		dials:  after.dials - before.dials,
	}
}

func micros(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }

// awaitGoroutines waits for a closed client's goroutines, by polling their number.
func awaitGoroutines(goroutines int) error {
	for began := time.Now(); runtime.NumGoroutine() > goroutines; time.Sleep(time.Millisecond) {
		if time.Since(began) > goroutineWait {
			return fmt.Errorf("%d goroutines outlived the client", runtime.NumGoroutine()-goroutines)
		}
	}
	return nil
}
