package main

import (
	"cmp"
	"time"

	"github.com/silkpool/silkpool/pool"
)

// workload is one kind of traffic. Its zero fields mean plain GETs to one origin.
type workload struct {
	name    string
	title   string
	callers int
	reply   resource
	upload  int // the length of the body to POST
	origins int // distinct host names, dealt out among the callers
	held    int // if set, the pool is full with this many leases, and requests must be refused

	tls      bool
	tunnel   bool // through the proxy
	deadline bool // a new context deadline for each request
	timeout  bool // Client.Timeout
	direct   bool // RoundTrip, without http.Client
}

// patience is the deadline or timeout of the workloads that have one.
const patience = 30 * time.Second

var workloads = []workload{
	{name: "get-1", title: "Small GET, 1 caller", callers: 1, reply: smallJSON},
	{name: "get", title: "Small GET", callers: 32, reply: smallJSON},
	{name: "get-512", title: "Small GET, 512 callers", callers: 512, reply: smallJSON},
	{name: "roundtrip", title: "Small GET, RoundTrip alone", callers: 32, reply: smallJSON, direct: true},
	{name: "tls", title: "TLS", callers: 32, reply: smallJSON, tls: true},
	{name: "deadline", title: "Context deadline", callers: 32, reply: smallJSON, deadline: true},
	{name: "timeout", title: "Client.Timeout", callers: 32, reply: smallJSON, timeout: true},
	{name: "connect", title: "TLS through CONNECT", callers: 32, reply: smallJSON, tls: true, tunnel: true},
	{name: "post", title: "1 KiB POST", callers: 32, reply: smallJSON, upload: 1 << 10},
	{name: "headers", title: "30 headers", callers: 32, reply: manyHeaders},
	{name: "chunked", title: "Chunked, 8 KiB", callers: 32, reply: chunkedJSON},
	{name: "gzip", title: "Gzip, 8 KiB decoded", callers: 32, reply: gzippedJSON},
	{name: "download", title: "1 MiB down", callers: 32, reply: largeFile},
	{name: "upload", title: "1 MiB up", callers: 32, reply: uploadReceipt, upload: 1 << 20},
	{name: "origins", title: "1,000 origins", callers: 32, reply: smallJSON, origins: 1000},
	{name: "refusal", title: "Refusal, 65,536 slots leased", callers: 32, reply: smallJSON, held: pool.MaxSlots, direct: true},
}

// conns is the number of connections that the workload needs.
func (w workload) conns() int { return cmp.Or(w.held, w.origins, w.callers) }
