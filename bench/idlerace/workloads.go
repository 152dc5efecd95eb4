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
	// longestReloadPause bounds a caller's pause while the server is being reloaded.
	longestReloadPause = 100 * time.Millisecond
)

// group is callers that run at once.
type group struct {
	callers [][]*caller // for each of clients
	running sync.WaitGroup

	mu  sync.Mutex
	err error
}

// startGroup runs act for n callers of each kind. They set out at random within
// stagger, or their requests would queue behind each other.
func startGroup(site *site, n int, stagger time.Duration, act func(c *caller, index int) error) *group {
	g := &group{callers: make([][]*caller, len(clients))}
	for i, kind := range clients {
		for index := range n {
			c := newCaller(kind, site)
			g.callers[i] = append(g.callers[i], c)
			g.running.Go(func() {
				defer c.close()
				time.Sleep(rand.N(stagger))
				if err := act(c, index); err != nil {
					g.mu.Lock()
					defer g.mu.Unlock()
					g.err = fmt.Errorf("%s: %w", kind.name, err)
				}
			})
		}
	}
	return g
}

func (g *group) wait() ([][]*caller, error) {
	g.running.Wait()
	return g.callers, g.err
}

// pauses returns one for each timed POST, spread evenly over a range and shuffled.
// Every kind of client gets the same ones, in the same order.
func (p plan) pauses(shortest, longest time.Duration) []time.Duration {
	pauses := make([]time.Duration, p.timedPOSTs)
	for i, step := range rand.Perm(len(pauses)) {
		pauses[i] = shortest + (longest-shortest)*time.Duration(step)/time.Duration(len(pauses))
	}
	return pauses
}

func (p plan) atIdleLimit(site *site) ([][]*caller, error) {
	pauses := p.pauses(p.idleLimit-pauseSpread, p.idleLimit+pauseSpread)
	return startGroup(site, p.idleCallers, p.idleLimit, func(c *caller, index int) error {
		connected := false
		for i := index; i < len(pauses); i += p.idleCallers {
			if c.neverLearns {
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

// withAborts leaves out the client that never learns, which makes a handshake for each POST.
func (p plan) withAborts(site *site) ([][]*caller, error) {
	pauses := p.pauses(0, p.idleLimit)
	return startGroup(site, p.idleCallers, p.idleLimit, func(c *caller, index int) error {
		if c.neverLearns {
			return nil
		}
		for i := index; i < len(pauses); i += p.idleCallers {
			time.Sleep(pauses[i])
			c.pay(true)
		}
		return nil
	}).wait()
}

// acrossReloads also leaves out the client that never learns.
func (p plan) acrossReloads(site *site) ([][]*caller, error) {
	over := make(chan struct{})
	group := startGroup(site, p.reloadCallers, p.reloadGap/2, func(c *caller, _ int) error {
		for !c.neverLearns {
			c.pay(true)
			select {
			case <-time.After(rand.N(longestReloadPause)):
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
	callers, err := group.wait()
	return callers, errors.Join(reloadErr, err)
}
