//go:build linux

package main

import (
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"github.com/silkpool/silkpool/internal/test/slowwire"
)

const roundTrip = 20 * time.Millisecond

// plan is the size of a run.
type plan struct {
	wire     *slowwire.Wire
	conns    int // that go silent
	requests int // sent one after another
	deadline time.Duration
}

func main() {
	log.SetFlags(0)
	// Its namespace also grants CAP_NET_ADMIN, which recent kernels require for a socket filter.
	wire, err := slowwire.Enter()
	if err != nil {
		log.Fatal(err)
	}
	p := plan{wire: wire, conns: 8, requests: 12, deadline: time.Second}
	if err := p.run(os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func (p plan) run(out io.Writer) error {
	fmt.Fprintf(out, "TLS, round trip %v, deadline %v, default settings.\n\n", roundTrip, p.deadline)
	fmt.Fprintf(out, "| Client | Requests that fail after %d connections go silent | Failed POSTs that arrive later |\n", p.conns)
	fmt.Fprintln(out, "|---|--:|--:|")
	for _, c := range clients {
		failed, err := p.countFailures(c)
		if err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
		late, err := p.countLateArrivals(c)
		if err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
		fmt.Fprintf(out, "| %s | %d of %d | %d of %d |\n", c.name, failed, p.requests, late, p.conns)
	}
	return nil
}
