package socket

import (
	"time"

	"golang.org/x/sys/unix"
)

// unsent returns how many bytes wait in a socket's send buffer, or 0 if it does not say.
func unsent(fd uintptr) int {
	n, _ := unix.IoctlGetInt(int(fd), unix.SIOCOUTQ)
	return n
}

// unacknowledged is unsent for TCP alone: a Unix socket counts what its peer has not read.
func unacknowledged(fd uintptr) (n int, known bool) {
	if !peekSupported || tcpInfo(fd) == nil {
		return 0, false
	}
	return unsent(fd), true
}

// isOverdue reports whether the peer should have acknowledged a request that began
// so long ago. A peer whose window is shut is not reading, but it is there.
//
// While a write is blocked, we cannot count how much of it the kernel has taken, and
// so not whether any was acknowledged. The acknowledgements must then have stopped.
func isOverdue(fd uintptr, age time.Duration, writing bool) bool {
	info := tcpInfo(fd)
	if info == nil || age <= answerTime(info) || info.Snd_wnd == 0 && info.Unacked == 0 {
		return false
	}
	sinceAck := time.Duration(info.Last_ack_recv) * time.Millisecond
	return !writing || info.Snd_wnd > 0 && info.Unacked > 0 && sinceAck > answerTime(info)
}

func answerTime(info *unix.TCPInfo) time.Duration {
	return 2*time.Duration(info.Rtt)*time.Microsecond + ackMargin
}

// tcpInfo returns nil unless the kernel gives a true account of a plain TCP socket.
func tcpInfo(fd uintptr) *unix.TCPInfo {
	// Multipath TCP would describe only one of its subflows.
	if protocol, _ := unix.GetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_PROTOCOL); protocol != unix.IPPROTO_TCP {
		return nil
	}
	info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO)
	// Linux counts the SYN as one byte. gVisor reports zero, and an empty send buffer too.
	if err != nil || info.Bytes_acked == 0 {
		return nil
	}
	return info
}
