//go:build unix && !aix

package dial

import (
	"net"
	"syscall"

	"github.com/silkpool/silkpool/internal/scratch"
)

// maxUnreadReads keeps a proxy that never stops sending from blocking Connect.
const maxUnreadReads = 256

// dropUnread discards what the kernel has received on c, without waiting for
// more. It leaves a wrapped connection alone, whose bytes may have a framing.
func dropUnread(c net.Conn) {
	tcp, ok := c.(*net.TCPConn)
	if !ok {
		return
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return
	}
	buf := scratch.Get()
	defer scratch.Put(buf)
	raw.Read(func(fd uintptr) (done bool) {
		for range maxUnreadReads {
			if n, _, _ := syscall.Recvfrom(int(fd), buf[:], syscall.MSG_DONTWAIT); n <= 0 {
				break
			}
		}
		return true
	})
}
