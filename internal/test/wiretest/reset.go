package wiretest

import (
	"runtime"
	"testing"
)

// SkipIfResetDiscardsData skips a test that reads a response after the server has
// reset the connection. A server does that when it refuses an upload and closes.
func SkipIfResetDiscardsData(t testing.TB) {
	t.Helper()
	if runtime.GOOS == "windows" {
		t.Skip("Windows discards unread data when a connection is reset")
	}
}
