//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/silkpool/silkpool/internal/test/wiretest"
)

const warmDeadline = 30 * time.Second

// countFailures returns how many requests in turn fail, once the client's connections are silent.
func (p plan) countFailures(kind client) (failed int, err error) {
	s, err := p.startServer()
	if err != nil {
		return 0, err
	}
	defer s.stop()
	c := &http.Client{Transport: kind.newTransport()}
	defer c.CloseIdleConnections()
	if err := warmAndSilence(s, slices.Repeat([]*http.Client{c}, p.conns)); err != nil {
		return 0, err
	}
	for range p.requests {
		if post(c, s.url+payPath, p.deadline) != nil {
			failed++
		}
	}
	return failed, nil
}

// countLateArrivals returns how many POSTs reach the server after they have failed.
func (p plan) countLateArrivals(kind client) (int, error) {
	s, err := p.startServer()
	if err != nil {
		return 0, err
	}
	defer s.stop()
	callers := make([]*http.Client, p.conns)
	for i := range callers {
		callers[i] = &http.Client{Transport: kind.newTransport()}
		defer callers[i].CloseIdleConnections()
	}
	if err := warmAndSilence(s, callers); err != nil {
		return 0, err
	}

	began := time.Now()
	for _, err := range postAtOnce(callers, s.url+payPath, p.deadline) {
		if !errors.Is(err, context.DeadlineExceeded) {
			return 0, fmt.Errorf("a POST to a silent server gave %v, want its deadline to pass", err)
		}
	}
	time.Sleep(p.deadline)
	if early := s.payments.Load(); early > 0 {
		return 0, fmt.Errorf("%d POSTs reached a silent server", early)
	}
	if err := s.eachConn(wiretest.Resume); err != nil {
		return 0, err
	}
	// Retransmissions back off by doubling, so the next is due within about the outage's length.
	outage := time.Since(began)
	time.Sleep(3 * outage)
	return int(s.payments.Load()), nil
}

// warmAndSilence opens a connection for each caller, and makes the server drop its packets.
func warmAndSilence(s *server, callers []*http.Client) error {
	if err := errors.Join(postAtOnce(callers, s.url+warmPath, warmDeadline)...); err != nil {
		return fmt.Errorf("warming: %w", err)
	}
	return s.eachConn(wiretest.Silence)
}

func postAtOnce(callers []*http.Client, url string, deadline time.Duration) []error {
	errs := make([]error, len(callers))
	var posting sync.WaitGroup
	for i, c := range callers {
		posting.Go(func() { errs[i] = post(c, url, deadline) })
	}
	posting.Wait()
	return errs
}
