// Package observe is the Transport's side door for telemetry. It spares the
// public API a set of hooks, and requests the cost of httptrace.
package observe

import (
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/silkpool/silkpool/internal/dial"
)

// Origin is what the pool counts connections by.
type Origin = dial.Origin

// OriginOf returns the origin of an http or https URL.
func OriginOf(u *url.URL) Origin { return dial.OriginOf(u) }

// Observer hears of connections. Its methods run on the goroutines of requests,
// concurrently, and must be quick.
type Observer interface {
	// Opened follows each attempt to open a connection; err is nil on success.
	Opened(origin Origin, took time.Duration, err error)
	// Returned follows the end of each exchange that held a connection.
	Returned(origin Origin, held time.Duration)
	// Closed follows the close of a connection, or its handover after a 101.
	Closed(origin Origin, age time.Duration, reason string)
}

// Conn describes the connection that a request used.
type Conn struct {
	Acquired bool // false if the request failed without one
	Reused   bool
	Peer     net.Addr // the first hop; nil if the connection does not say
}

// Transport is what a *silkpool.Transport shows to telemetry.
type Transport interface {
	// RoundTrip is the Transport's own, and also describes the connection.
	RoundTrip(*http.Request) (*http.Response, Conn, error)
	// PayloadBytes returns how much of a Response.Body has been read, counted
	// before decoding. It is 0 for a body that is not the Transport's own.
	PayloadBytes(body io.Reader) int64
	// Subscribe adds an observer for the rest of the Transport's life.
	Subscribe(Observer)
	// Done is closed once the Transport is closed and its last exchange has ended.
	Done() <-chan struct{}
}

// Of returns the inner face of a *silkpool.Transport. Package silkpool sets it.
var Of func(http.RoundTripper) Transport
