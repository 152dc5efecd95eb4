//go:build linux

package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"
)

const (
	// pauseSpread is how far a timed POST may fall from the idle limit.
	pauseSpread = 50 * time.Millisecond
	// longestThought bounds a caller's pause while the server is being reloaded.
	longestThought = 100 * time.Millisecond
)

// crowd is callers that run at once.
type crowd struct {
	callers [][]*caller // for each of clients
	running sync.WaitGroup

	mu  sync.Mutex
	err error
}

// startCrowd runs act for n callers of each kind. They set out at random within
// stagger, or their requests would queue behind each other.
func startCrowd(url string, n int, stagger time.Duration, act func(c *caller, index int) error) *crowd {
	cr := &crowd{callers: make([][]*caller, len(clients))}
	for i, kind := range clients {
		for index := range n {
			c := newCaller(kind, url)
			cr.callers[i] = append(cr.callers[i], c)
			cr.running.Go(func() {
				defer c.close()
				time.Sleep(rand.N(stagger))
				if err := act(c, index); err != nil {
					cr.mu.Lock()
					defer cr.mu.Unlock()
					cr.err = fmt.Errorf("%s: %w", kind.name, err)
				}
			})
		}
	}
	return cr
}

func (cr *crowd) wait() ([][]*caller, error) {
	cr.running.Wait()
	return cr.callers, cr.err
}

// atIdleLimit gives every kind of client the same pauses, in the same order.
func (p plan) atIdleLimit(site *site) ([][]*caller, error) {
	pauses := make([]time.Duration, p.timedPOSTs)
	for i, step := range rand.Perm(len(pauses)) {
		pauses[i] = p.idleLimit - pauseSpread + 2*pauseSpread*time.Duration(step)/time.Duration(len(pauses))
	}
	return startCrowd(site.url, p.idleCallers, p.idleLimit, func(c *caller, index int) error {
		connected := false
		for i := index; i < len(pauses); i += p.idleCallers {
			if c.forgets {
				c.newTransport()
				connected = false
			}
			if !connected {
				if err := c.pay(false); err != nil {
					return fmt.Errorf("a POST on a new connection: %w", err)
				}
			}
			time.Sleep(pauses[i])
			connected = c.pay(true) == nil
		}
		return nil
	}).wait()
}

// acrossReloads leaves out the client that never learns: pauses this short teach nothing.
func (p plan) acrossReloads(site *site) ([][]*caller, error) {
	over := make(chan struct{})
	crowd := startCrowd(site.url, p.reloadCallers, p.reloadGap/2, func(c *caller, _ int) error {
		for !c.forgets {
			c.pay(true)
			select {
			case <-time.After(rand.N(longestThought)):
			case <-over:
				return nil
			}
		}
		return nil
	})
	var reloadErr error
	for range p.reloads {
		time.Sleep(p.reloadGap)
		reloadErr = errors.Join(reloadErr, site.reload())
	}
	time.Sleep(p.reloadGap)
	close(over)
	callers, err := crowd.wait()
	return callers, errors.Join(reloadErr, err)
}
