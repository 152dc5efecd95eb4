// Package compat_test compares silkpool with net/http. Each scenario runs through
// both, and the transcripts must be equal: responses, errors, the bytes that the
// server received, and trace events. Deliberate differences pin both sides.
//
// Each scenario runs on every kind of connection in the table of links.
//
// Tests of real servers and proxies skip if the program is missing, or fail if
// SILKPOOL_NO_SKIP is set.
package compat_test

import (
	"flag"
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
	// Many scenarios wait for a timer, so more can run than there are CPUs.
	flag.Set("test.parallel", "8")
	goleak.VerifyTestMain(m)
}
