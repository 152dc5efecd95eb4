package main

import (
	"context"
	"fmt"
	"log"
	"regexp"
	"runtime/pprof"
	"slices"
	"strings"
	"time"
)

// plan is what one run measures.
type plan struct {
	workloads []workload // each has at least one of the clients
	clients   []contender
	idle      bool // whether to measure the memory of idle connections
	streams   bool // and of event streams
	rounds    int
	time      time.Duration
}

// result is what the clients made of one workload.
type result struct {
	workload workload
	series   []series
}

// series holds a client's samples, one for each round.
type series struct {
	contender
	samples []sample
}

func newPlan(pattern, clientNames string, rounds int, each time.Duration) (*plan, error) {
	if rounds < 1 || each <= 0 {
		return nil, fmt.Errorf("-rounds is %d and -time is %v, want both above 0", rounds, each)
	}
	wanted, err := regexp.Compile(pattern)
	if err != nil {
		return nil, fmt.Errorf("-run: %w", err)
	}
	p := &plan{idle: wanted.MatchString("idle"), streams: wanted.MatchString("stream"), rounds: rounds, time: each}
	for name := range strings.SplitSeq(clientNames, ",") {
		i := slices.IndexFunc(contenders, func(c contender) bool { return c.name == name })
		if i < 0 {
			return nil, fmt.Errorf("-clients: no client is called %q", name)
		}
		p.clients = append(p.clients, contenders[i])
	}
	for _, w := range workloads {
		if wanted.MatchString(w.name) && len(p.seriesFor(w)) > 0 {
			p.workloads = append(p.workloads, w)
		}
	}
	if len(p.workloads) == 0 && !p.idle && !p.streams {
		return nil, fmt.Errorf("-run %q matches no workload of %s", pattern, clientNames)
	}
	return p, nil
}

func (p *plan) seriesFor(w workload) (all []series) {
	for _, c := range p.clients {
		if c.suits(w) && (c.isTransport() || !w.transportsOnly()) {
			all = append(all, series{contender: c})
		}
	}
	return all
}

// runRounds interleaves workloads as well as clients, so that a machine that
// drifts does not spoil a comparison between two workloads either.
func (p *plan) runRounds(ctx context.Context, s *site) ([]result, error) {
	var results []result
	for _, w := range p.workloads {
		results = append(results, result{w, p.seriesFor(w)})
	}
	for round := 0; round < p.rounds && len(results) > 0; round++ {
		log.Printf("round %d of %d", round+1, p.rounds)
		for _, r := range results {
			for turn := range r.series {
				if err := p.visit(ctx, s, r.workload, &r.series[(round+turn)%len(r.series)]); err != nil {
					return nil, err
				}
			}
		}
	}
	return results, nil
}

func (p *plan) visit(ctx context.Context, s *site, w workload, into *series) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	pprof.SetGoroutineLabels(pprof.WithLabels(ctx, pprof.Labels("workload", w.name, "client", into.name)))
	got, err := measure(into.contender, newJob(s, w), p.time)
	if err != nil {
		return fmt.Errorf("%s with %s: %w", w.name, into.name, err)
	}
	into.samples = append(into.samples, got)
	return nil
}
