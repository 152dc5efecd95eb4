package slowwire

import (
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
)

// The wire of a test binary, or why it has none.
var (
	testWire  *Wire
	errNoWire = errors.New("slowwire: TestMain must call slowwire.RunTests")
	skipped   atomic.Int64
)

const requirements = "permission to create user namespaces, and to read and write " + tunPath

// RunTests is the body of a TestMain. It runs the tests in a network of their
// own if it can, and fails them if they leave a goroutine.
func RunTests(m *testing.M) {
	testWire, errNoWire = Enter()
	code := m.Run()
	if testWire != nil {
		testWire.Close()
	}
	if n := skipped.Load(); n > 0 {
		fmt.Printf("SKIPPED %d of this package's tests, which need %s (see CONTRIBUTING.md): %v\n", n, requirements, errNoWire)
	}
	if code == 0 {
		if err := goleak.Find(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			code = 1
		}
	}
	os.Exit(code)
}

// TestWire returns the wire that RunTests made. Without one it skips the test,
// or fails it if SILKPOOL_NO_SKIP is set.
func TestWire(t testing.TB) *Wire {
	t.Helper()
	switch {
	case errNoWire != nil && os.Getenv("SILKPOOL_NO_SKIP") == "":
		skipped.Add(1)
		t.Skip("no slow network; the reason follows the last test")
	case errNoWire != nil:
		t.Fatalf("this test needs %s: %v", requirements, errNoWire)
	}
	return testWire
}

// TestLink returns a link on TestWire that the end of the test closes.
func TestLink(t testing.TB, roundTrip time.Duration) *Link {
	t.Helper()
	link := TestWire(t).NewLink(roundTrip)
	t.Cleanup(link.Close)
	return link
}
