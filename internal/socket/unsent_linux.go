package socket

import "golang.org/x/sys/unix"

// unsent returns how many bytes wait in a socket's send buffer, or 0 if it does not say.
func unsent(fd uintptr) int {
	n, _ := unix.IoctlGetInt(int(fd), unix.SIOCOUTQ)
	return n
}
