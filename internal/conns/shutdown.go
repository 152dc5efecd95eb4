package conns

import (
	"context"
	"time"

	"github.com/silkpool/silkpool/internal/call"
	"github.com/silkpool/silkpool/internal/httperr"
	"github.com/silkpool/silkpool/internal/task"
)

const (
	// maintainEvery keeps Maintain well within a second of each expiry.
	maintainEvery = 500 * time.Millisecond
	// abortWait bounds Close's wait for the observers, and each of Shutdown's after
	// its context has ended. Only the caller's code, blocked, takes that long.
	abortWait = 100 * time.Millisecond
)

// Maintain collects until ctx ends or the Set is closed.
func (s *Set) Maintain(ctx context.Context) {
	closed := make(chan struct{})
	s.mu.Lock()
	s.maintainers[closed] = struct{}{}
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.maintainers, closed)
	}()
	for tick := time.Tick(maintainEvery); !s.pool.Counts().Closed; {
		select {
		case <-tick:
			s.Collect()
		case <-closed:
		case <-ctx.Done():
			return
		}
	}
}

// Close refuses new calls and closes the idle connections.
func (s *Set) Close() error {
	err := s.pool.Close()
	if s.news.wanted() {
		defer s.tellBriefly()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for closed := range s.maintainers {
		close(closed)
	}
	clear(s.maintainers)
	return err
}

// tellBriefly keeps an observer that blocks from holding up Close.
func (s *Set) tellBriefly() {
	telling := task.Start(func() error {
		s.news.tell()
		return nil
	})
	task.Await(telling.Done(), nil, abortWait)
	task.Repanic(telling.Err())
}

// Shutdown closes the Set and awaits its calls. If ctx ends first, it aborts them.
func (s *Set) Shutdown(ctx context.Context) error {
	// Closes and aborts run aside, since they lead to the caller's connections and observers.
	closing := task.Start(s.Close)
	for _, step := range []<-chan struct{}{closing.Done(), s.pool.Done()} {
		select {
		case <-step:
		case <-ctx.Done():
		}
	}
	if task.Await(closing.Done(), nil, abortWait) && s.pool.Counts().Total == 0 {
		return closing.Err()
	}
	var aborts []*task.Task
	s.eachCall(func(c *call.Call) {
		c.Share()
		aborts = append(aborts, task.Go(func() error {
			c.Abort(reasonAborted, httperr.ErrAborted)
			return nil
		}))
	})
	for _, abort := range aborts {
		if !task.Await(abort.Done(), nil, abortWait) {
			return context.Cause(ctx)
		}
	}
	if s.pool.Counts().Total > 0 { // an opening frees its own slot, on its caller's goroutine
		task.Await(s.pool.Done(), nil, abortWait)
	}
	return context.Cause(ctx)
}

// eachCall visits the calls that hold a slot. Any that it misses will see s.aborted.
func (s *Set) eachCall(visit func(*call.Call)) {
	s.mu.Lock()
	s.aborted.Store(true)
	for c := range s.opening {
		visit(c)
	}
	s.mu.Unlock()
	for _, c := range s.pool.Leased() {
		c.withUser(visit)
	}
}

// obeyShutdown follows each step by which Shutdown could find the call, in case
// it has already looked.
func (seat *Seat) obeyShutdown() {
	if seat.set.aborted.Load() {
		seat.call.Abort(reasonAborted, httperr.ErrAborted)
	}
}
