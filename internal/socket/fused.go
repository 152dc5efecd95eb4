package socket

import "github.com/silkpool/silkpool/internal/scratch"

// maxBlindWrite fits in the smallest socket buffer, so it cannot block.
const maxBlindWrite = 4 << 10

// Outcome is what became of a request given to Offer.
type Outcome uint8

// The outcomes.
const (
	Unwritten Outcome = iota // the check failed, or Offer's error came first
	Written                  // all of it, unless there is an error
	LeftOver                 // the kernel took only part; the next Write sends the rest
)

// fusedWrite is the state of one Offer, kept here so that it allocates nothing.
type fusedWrite struct {
	step     func(fd uintptr) bool
	request  []byte
	buf      *scratch.Buffer
	wrote    bool
	leftOver bool
	err      error
}

// Takes reports whether a request of this size may be given to Offer. Any other
// needs a goroutine, since a write that blocks can deadlock with an early response.
func (s *Conn) Takes(size int) bool {
	return s.kernel && (size <= maxBlindWrite || s.askable() && s.floor != nil)
}

// Offer is Check, then a write that does not block, then after a check a wait
// until there is something to read.
//
// Go normally writes, reads in vain, and only then waits. Here the check's peek
// stands in for that vain read, so it costs no system call.
//
// Unless the outcome is Unwritten it recycles buf, which backs p, before the wait.
func (s *Conn) Offer(p []byte, buf *scratch.Buffer) (Outcome, error) {
	f := &s.fused
	if !s.askable() {
		if !s.Check() {
			return Unwritten, nil
		}
		_, err := s.Write(p)
		scratch.Put(buf)
		return Written, err
	}
	if s.idled && !s.soundSoFar() {
		return Unwritten, nil
	}
	f.request, f.buf, f.wrote, f.leftOver = p, buf, false, false
	err := s.raw.Read(f.step)
	if !f.wrote && err == nil && s.isTLS() && s.Check() {
		err = s.raw.Read(f.step) // what the peek saw was a session ticket
	}
	f.request, f.buf = nil, nil
	switch {
	case f.leftOver:
		return LeftOver, nil
	case f.wrote:
		return Written, f.err // a close or a deadline during the wait is for the next Read to report
	case s.idled:
		return Unwritten, nil
	}
	return Unwritten, err
}

// stepFused runs holding the descriptor's read lock, so it must not read or
// close. It returns false to be called again once the socket is readable.
func (s *Conn) stepFused(fd uintptr) (done bool) {
	f := &s.fused
	if f.wrote {
		return true
	}
	// Only after a peek that finds nothing is it safe to wait without a read.
	peeked := s.idled
	if peeked && (s.midRecord() || !peek(fd)) {
		return true
	}
	f.wrote, s.idled = true, false
	if s.floor == nil {
		_, f.err = s.stream.Write(f.request)
	} else {
		s.floor.direct = fd + 1
		_, f.err = s.stream.Write(f.request)
		s.floor.direct, f.leftOver = 0, len(s.floor.backlog) > 0
	}
	scratch.Put(f.buf)
	return !peeked || f.leftOver || f.err != nil
}
