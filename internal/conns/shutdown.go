package conns

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/silkpool/silkpool/internal/call"
	"github.com/silkpool/silkpool/internal/httperr"
	"github.com/silkpool/silkpool/internal/task"
)

// maintainEvery keeps Maintain well within a second of each expiry.
const maintainEvery = 500 * time.Millisecond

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
	closeErr, observerErr := s.close()
	task.Repanic(observerErr)
	return closeErr
}

func (s *Set) close() (closeErr, observerErr error) {
	s.closedAt.CompareAndSwap(nil, new(time.Now()))
	closeErr = s.pool.Close()
	s.mu.Lock()
	for closed := range s.maintainers {
		close(closed)
	}
	clear(s.maintainers)
	s.mu.Unlock()
	if s.pool.Counts().Total == 0 {
		task.Await(s.pool.Done(), nil, s.closeTimeLeft()) // for the closes that requests have left running
	}
	if !s.events.wanted() {
		return closeErr, nil
	}
	flushing := task.Start(func() error {
		s.FlushEvents()
		return nil
	})
	task.Await(flushing.Done(), nil, s.closeTimeLeft())
	return closeErr, flushing.Err()
}

// closeTimeLeft returns how much longer Close may take. It is unlimited before Close.
func (s *Set) closeTimeLeft() time.Duration {
	closedAt := s.closedAt.Load()
	if closedAt == nil {
		return unlimited
	}
	return task.LongWait - time.Since(*closedAt)
}

// Shutdown closes the Set and awaits its calls. If ctx ends first, it aborts them.
func (s *Set) Shutdown(ctx context.Context) error {
	closeErr, observerErr := s.close()
	select {
	case <-s.pool.Done():
	case <-ctx.Done():
	}
	if s.pool.Counts().Total == 0 {
		return cmp.Or(closeErr, task.AsError(observerErr))
	}
	// An abort runs the caller's hooks, which may block.
	var aborts sync.WaitGroup
	s.eachCall(func(c *call.Call) {
		shared := c.Share()
		aborts.Go(func() { shared.Abort(reasonAborted, httperr.ErrAborted) })
	})
	finished := make(chan struct{})
	go func() {
		defer close(finished)
		aborts.Wait()
		<-s.pool.Done() // a call that is dialling frees its slot on its own goroutine
	}()
	task.Await(finished, nil, task.LongWait)
	return context.Cause(ctx)
}

// trackOpening lets Shutdown find a call that has no connection yet.
func (s *Set) trackOpening(c *call.Call) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.opening[c] = struct{}{}
}

func (s *Set) untrackOpening(c *call.Call) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.opening, c)
}

// eachCall visits the calls that hold a slot. Any that it misses will see s.shutdownExpired.
func (s *Set) eachCall(visit func(*call.Call)) {
	s.mu.Lock()
	s.shutdownExpired.Store(true)
	for c := range s.opening {
		visit(c)
	}
	s.mu.Unlock()
	for _, c := range s.pool.Leased() {
		c.withUser(visit)
	}
}

// obeyShutdown follows each step by which Shutdown could find the call, in case
// Shutdown has already looked.
func (l *Lease) obeyShutdown() {
	if l.set.shutdownExpired.Load() {
		l.call.Abort(reasonAborted, httperr.ErrAborted)
	}
}
