package main

import "net/url"

// contender is a kind of client.
type contender struct {
	name  string
	color string // in the chart
	suits func(workload) bool
	open  func(*job) (client, error)
}

// client is a contender, set up for one job.
type client interface {
	// prepare builds a request once, and returns a function that sends it and checks
	// the reply.
	prepare(u *url.URL) (send func() error, err error)
	close()
}

// baseline names the contender that the ratios are to.
const baseline = "silkpool"

const allClients = "silkpool,net/http,fasthttp,raw"

var contenders = []contender{
	{baseline, "#0b6bcb", func(workload) bool { return true }, openSilkpool},
	// It waits where the others refuse.
	{"net/http", "#d9822b", func(w workload) bool { return w.held == 0 }, openNetHTTP},
	// It has only the one layer.
	{"fasthttp", "#3f9b6d", func(w workload) bool { return !w.direct || w.held > 0 }, openFasthttp},
	{"raw", "#9aa3ad", suitsRaw, openRaw},
}
