package wiretest

import (
	"cmp"
	"errors"
	"net"
	"os"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// Silence makes the kernel drop every packet that arrives for c, a server's
// connection or listener. The peer gets no acknowledgement and no reset, as if the
// host had died. c can still send.
//
// A silent listener completes no handshake, but the connections that it already has
// are not affected. Make it with ListenConfig.SetMultipathTCP(false): net.Listen uses
// Multipath TCP, whose listeners take no filter. The connections of either kind do.
//
// Recent kernels require CAP_NET_ADMIN, and without it the error matches os.ErrPermission.
// Tests call SkipIfCannotSilence first.
func Silence(c syscall.Conn) error {
	// A filter returns the number of bytes to keep.
	dropAll := unix.SockFprog{Len: 1, Filter: &unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: 0}}
	return setsockopt(c, func(fd int) error {
		return unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &dropAll)
	})
}

// Resume undoes Silence. What was dropped arrives only if the peer retransmits it.
// It is an error if c is not silent.
func Resume(c syscall.Conn) error {
	return setsockopt(c, func(fd int) error {
		return unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_DETACH_FILTER, 0)
	})
}

// SkipIfCannotSilence skips the test if this process is not allowed to call Silence,
// or fails it if SILKPOOL_NO_SKIP is set.
func SkipIfCannotSilence(t testing.TB) {
	t.Helper()
	var config net.ListenConfig
	config.SetMultipathTCP(false)
	ln, err := config.Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer ln.Close()
	err = Silence(ln.(*net.TCPListener))
	switch {
	case errors.Is(err, os.ErrPermission) && os.Getenv("SILKPOOL_NO_SKIP") == "":
		t.Skipf("this test needs CAP_NET_ADMIN to drop packets: %v", err)
	case err != nil:
		t.Fatal(err)
	}
}

func setsockopt(c syscall.Conn, set func(fd int) error) error {
	raw, err := c.SyscallConn()
	if err != nil {
		return err
	}
	var setErr error
	err = raw.Control(func(fd uintptr) { setErr = set(int(fd)) })
	return cmp.Or(err, os.NewSyscallError("setsockopt", setErr))
}
