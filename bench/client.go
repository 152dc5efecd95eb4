package main

import "net/url"

// contender is a kind of client.
type contender struct {
	name  string
	color string // in the chart
	suits func(workload) bool
	open  func(*job) (client, error)
}

// isTransport reports whether c is silkpool or net/http.
func (c contender) isTransport() bool { return c.name == silkpoolName || c.name == netHTTPName }

// client is a contender, set up for one job.
type client interface {
	// prepare builds a request once, and returns a function that sends it and checks
	// the reply.
	prepare(u *url.URL) (send func() error, err error)
	close()
}

// The contenders that the report gives ratios between.
const (
	silkpoolName = "silkpool"
	netHTTPName  = "net/http"
	bareName     = "bare"
)

const allClients = "silkpool,net/http,bare,fasthttp,raw"

var contenders = []contender{
	{silkpoolName, "#0b6bcb", func(workload) bool { return true }, openSilkpool},
	// net/http waits for a connection when its pool is full, so it has no refusal to measure.
	{netHTTPName, "#d9822b", func(w workload) bool { return w.held == 0 }, openNetHTTP},
	{bareName, "#8a63c9", suitsBare, openBare},
	{"fasthttp", "#3f9b6d", suitsFasthttp, openFasthttp},
	{"raw", "#9aa3ad", suitsRaw, openRaw},
}
