package socket

import "golang.org/x/sys/unix"

func unsent(fd uintptr) int {
	n, _ := unix.GetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_NWRITE)
	return n
}
