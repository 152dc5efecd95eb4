//go:build linux

package idlerace_test

import (
	"bytes"
	"crypto/tls"
	"io"
	"testing"
	"time"
)

// setting is how a request travels. What a Receipt says must not depend on it.
type setting struct {
	protocol protocol
	body     body
	reused   bool
}

type protocol struct {
	name    string
	version uint16 // of TLS, or 0 for none
}

var (
	plain     = protocol{"plain", 0}
	tls12     = protocol{"TLS1.2", tls.VersionTLS12}
	tls13     = protocol{"TLS1.3", tls.VersionTLS13}
	protocols = []protocol{plain, tls12, tls13}
)

type body struct {
	name string
	open func() io.Reader
}

var (
	zeros = make([]byte, 256<<10)

	// small shares a packet with the head.
	small = body{"small", func() io.Reader { return bytes.NewReader(zeros[:100]) }}
	// large outgrows the send buffer, so a write is blocked when the server acts.
	large = body{"large", func() io.Reader { return bytes.NewReader(zeros) }}
	// streamed is still being written a round trip after the head.
	streamed = body{"streamed", func() io.Reader { return &trickle{pieces: 8, gap: roundTrip / 4} }}
	bodies   = []body{small, large, streamed}
)

// trickle is a body of unknown length from a slow producer.
type trickle struct {
	pieces int
	gap    time.Duration
}

func (r *trickle) Read(p []byte) (int, error) {
	if r.pieces == 0 {
		return 0, io.EOF
	}
	r.pieces--
	time.Sleep(r.gap)
	return copy(p, zeros[:100]), nil
}

// inEverySetting runs test in parallel for each protocol, body and kind of connection.
func inEverySetting(t *testing.T, test func(*testing.T, setting)) {
	for _, p := range protocols {
		for _, b := range bodies {
			parallel(t, p.name+","+b.name+",new", func(t *testing.T) { test(t, setting{p, b, false}) })
			parallel(t, p.name+","+b.name+",reused", func(t *testing.T) { test(t, setting{p, b, true}) })
		}
	}
}

// inEveryProtocol runs test in parallel for a small body on a reused connection.
func inEveryProtocol(t *testing.T, test func(*testing.T, setting)) {
	for _, p := range protocols {
		parallel(t, p.name, func(t *testing.T) { test(t, setting{p, small, true}) })
	}
}
