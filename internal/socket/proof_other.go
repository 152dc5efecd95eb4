//go:build !linux

package socket

// ClosedFirst needs Linux's TCP_INFO.
func (s *Conn) ClosedFirst(error, <-chan struct{}) bool { return false }
