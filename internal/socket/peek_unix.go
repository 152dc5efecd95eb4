//go:build unix && !aix && !silkpool_nopeek

package socket

import "syscall"

// peekSupported tells that an idle socket can be asked, with no parked read.
const peekSupported = true

// isQuiet reports whether a socket is open and has nothing to read. A descriptor
// that is no socket, such as a pipe beneath a wrapper, shows nothing against that.
func isQuiet(fd uintptr) bool {
	var b [1]byte
	_, _, err := syscall.Recvfrom(int(fd), b[:], syscall.MSG_PEEK|syscall.MSG_DONTWAIT)
	return err == syscall.EAGAIN || err == syscall.ENOTSOCK
}

// writeNow returns how much of p the kernel takes at once. An error takes none,
// and is met again, in package net's words, by the write of the rest.
func writeNow(fd uintptr, p []byte) int {
	n, _ := syscall.Write(int(fd), p)
	return max(n, 0)
}
