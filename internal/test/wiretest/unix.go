package wiretest

import (
	"net"
	"os"
	"path/filepath"
	"testing"
)

// ListenUnix returns a listener on a Unix socket that the end of the test closes
// and removes. Its Addr is the path.
func ListenUnix(t testing.TB) net.Listener {
	t.Helper()
	// macOS allows a path of 103 bytes, too few for t.TempDir, which adds the test's name.
	dir, err := os.MkdirTemp("", "sock")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	ln, err := net.Listen("unix", filepath.Join(dir, "s"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { ln.Close() })
	return ln
}
