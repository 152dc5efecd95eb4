package socket

import (
	"time"

	"golang.org/x/sys/unix"
)

func unsent(fd uintptr) int {
	n, _ := unix.GetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_NWRITE)
	return n
}

func unacknowledged(fd uintptr) (n int, known bool) {
	_, notTCP := unix.GetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NODELAY)
	if !peekSupported || notTCP != nil {
		return 0, false
	}
	return unsent(fd), true
}

func isOverdue(uintptr, time.Duration, bool) bool { return false }
