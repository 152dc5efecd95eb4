package socket

import (
	"net"
	"runtime"
	"sync/atomic"

	"github.com/silkpool/silkpool/internal/scratch"
	"github.com/silkpool/silkpool/internal/task"
)

// pendingRead is a read that runs aside, into a buffer of its own so that it can
// be left behind.
//
// One is also parked on an idle connection that has no descriptor to ask. If it
// returns early the connection is spoilt. Otherwise it gets the first byte of the
// next response.
type pendingRead struct {
	*task.Task
	pooled *scratch.Buffer // nil while parked, so that idling holds no buffer
	one    [1]byte
	got    []byte
	// decided is won by the checkout, or by a parked read that returns before it.
	decided atomic.Bool
}

func (s *Conn) readAside(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	r := s.pending
	if r == nil {
		r = &pendingRead{pooled: scratch.Get()}
		into := r.pooled[:min(len(p), scratch.Size)]
		r.Task = task.Go(func() error { return r.fill(s, into) })
		s.pending = r
	}
	select {
	case <-r.Done():
	case <-s.dead:
		return 0, net.ErrClosed
	}
	s.pending = nil
	n := copy(p, r.got)
	if r.pooled != nil {
		scratch.Put(r.pooled)
	}
	return n, r.Err()
}

func (r *pendingRead) fill(s *Conn, into []byte) error {
	n, err := s.stream.Read(into)
	r.got = into[:n]
	return err
}

// park gives the read a head start, so that bytes which a wrapper holds show
// before the next checkout looks.
func (s *Conn) park() {
	r := new(pendingRead)
	s.pending = r
	r.Task = task.Start(func() error {
		defer func() {
			// Closing here, and not at the next checkout, frees the descriptor, and keeps
			// a connection of one testing/synctest bubble from being touched in another.
			if !r.decided.Swap(true) {
				s.Abort()
			}
		}()
		return r.fill(s, r.one[:])
	})
}

func (s *Conn) parkedQuiet() bool {
	r := s.pending
	// A descriptor beneath the wrapper shows bytes that the parked read has not
	// woken for. They may be the wrapper's own or session tickets, so it gets to judge.
	for tries := 0; s.raw != nil && !r.decided.Load() && !s.socketQuiet(); tries++ {
		if tries == recordTries {
			return false
		}
		task.Await(r.Done(), nil, recordWait)
	}
	runtime.Gosched() // let a read that has been woken say so
	return !r.decided.Swap(true)
}
