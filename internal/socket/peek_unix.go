//go:build unix && !aix

package socket

import "syscall"

const canPeek = true

// peek reports whether a socket is open and has nothing to read.
func peek(fd uintptr) bool {
	var b [1]byte
	_, _, err := syscall.Recvfrom(int(fd), b[:], syscall.MSG_PEEK|syscall.MSG_DONTWAIT)
	return err == syscall.EAGAIN
}
