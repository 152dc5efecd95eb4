package socket

import (
	"runtime"
	"time"
)

// parkedRead is a one-byte read left waiting on an idle connection. If it
// returns early the connection is spoilt. Otherwise it gets the first byte of
// the next response.
type parkedRead struct {
	done chan struct{}
	b    [1]byte
	n    int
	err  error
}

func (s *Conn) park() {
	p := &parkedRead{done: make(chan struct{})}
	s.parked = p
	running := make(chan struct{})
	go func() {
		defer close(p.done)
		close(running)
		p.n, p.err = s.outer.Read(p.b[:])
	}()
	// The head start lets bytes that a wrapper holds show before the next checkout looks.
	<-running
}

func (s *Conn) parkedQuiet() bool {
	// A descriptor beneath the wrapper shows bytes that the parked read has not
	// woken for. They may be the wrapper's own or session tickets, so it gets to judge.
	for tries := 0; s.raw != nil && !s.socketQuiet(); tries++ {
		if tries == recordTries {
			return false
		}
		select {
		case <-s.parked.done:
			return false
		case <-time.After(recordWait):
		}
	}
	runtime.Gosched() // let a read that has been woken say so
	select {
	case <-s.parked.done:
		return false
	default:
		return true
	}
}

func (s *Conn) finishParked(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	read := s.parked
	<-read.done
	s.parked = nil
	return copy(p, read.b[:read.n]), read.err
}
