// Package compat_test holds silkpool to net/http. Each scenario runs through
// both, and the transcripts must be equal: responses, errors, the bytes that the
// server received, and trace events. Deliberate differences pin both sides.
//
// Tests of real servers and proxies skip if the program is missing, or fail if
// SILKPOOL_NO_SKIP is set.
package compat_test

import (
	"io"
	"log"
	"os"
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) {
	// Debian keeps servers off an ordinary user's PATH.
	os.Setenv("PATH", os.Getenv("PATH")+string(os.PathListSeparator)+"/usr/sbin")
	log.SetOutput(io.Discard) // net/http logs the stray bytes that some scenarios send
	goleak.VerifyTestMain(m)
}
