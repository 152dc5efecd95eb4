package socket

// fusedWrite is the state of one WriteIfQuiet, kept here so that it allocates nothing.
type fusedWrite struct {
	step    func(fd uintptr) bool
	request []byte
	wrote   bool
	n       int
	err     error
}

// WriteIfQuiet is Quiet, then Write, then a wait until there is something to
// read, for an Askable connection. If quiet is false nothing was written.
//
// Go normally writes, reads in vain, and only then waits. Here the peek stands
// in for that vain read, so the check costs no system call.
func (s *Conn) WriteIfQuiet(p []byte) (quiet bool, n int, err error) {
	f := &s.fused
	f.request, f.wrote = p, false
	// An error here is a close or a deadline, which the next Read reports properly.
	s.raw.Read(f.step)
	f.request = nil
	switch {
	case f.wrote:
		return true, f.n, f.err
	case s.isTLS && s.Quiet():
		n, err = s.Write(p)
		return true, n, err
	}
	return false, 0, nil
}

// stepFused runs holding the descriptor's read lock, so it must not read or
// close. It returns false to be called again once the socket is readable.
func (s *Conn) stepFused(fd uintptr) (done bool) {
	f := &s.fused
	if f.wrote || s.midRecord() || !peek(fd) {
		return true
	}
	f.wrote = true
	f.n, f.err = s.outer.Write(f.request)
	return f.err != nil
}
