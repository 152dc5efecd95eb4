//go:build unix

package socket

import "syscall"

// discardOnClose makes the close of a TCP socket a reset, which drops its send buffer.
func discardOnClose(fd uintptr) {
	syscall.SetsockoptLinger(int(fd), syscall.SOL_SOCKET, syscall.SO_LINGER, &syscall.Linger{Onoff: 1})
}
