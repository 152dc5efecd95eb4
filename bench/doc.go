// Command bench compares silkpool with net/http, fasthttp and a raw socket, against
// nginx on loopback, and prints the results as Markdown. It needs Linux, with nginx
// and tinyproxy in PATH. A full run takes about four minutes:
//
//	go run -C bench . -chart ../docs/performance.svg
//	go run -C bench . -run '^get$' -clients silkpool -cpuprofile cpu.prof
//
// # Method
//
// The client has one CPU and GOMAXPROCS=1, unless -procs says otherwise. The servers
// share the other CPUs. Each round visits every workload with every client, in an
// order of clients that rotates. A visit makes a new client, warms it, measures it
// and closes it, so that no client's heap sets another's pace of garbage collection.
// Each figure is the median over the rounds. Any error ends the run.
//
// CPU is the user and system time of the whole process, the garbage collector's
// included. On loopback it also covers the kernel's delivery of what the client sends.
// A caller sends its next request as soon as it has a reply, so latency is mostly the
// wait behind other callers, and a server that is slower than the client caps the rate.
// Every request pays for one clock read and one histogram update.
//
// # What is equal
//
// All clients use the same dialer and TLS config, send the same header fields, may
// keep every connection idle, and build each request once. All check the status, read
// the whole body into a pooled buffer, and check its length.
//
// # What is not
//
//   - silkpool and net/http go through http.Client, except in "roundtrip" and "refusal".
//     They return a new Response and Header each time. A context deadline costs them a
//     new context and a copy of the Request.
//   - fasthttp reuses its Request and Response, builds no header map and follows no
//     redirect. Each caller holds the HostClient of its origin, which saves a look-up.
//     DoDeadline and DoTimeout set socket deadlines, and cannot be cancelled. It decodes
//     gzip with klauspost/compress. Its refusal is a constant error, where silkpool's
//     describes the pool.
//   - Only silkpool checks a connection before reusing it; net/http keeps a goroutine
//     reading it. Only silkpool never retries, though nothing here calls for a retry.
//   - The raw socket is a floor and no client. Each caller owns its connections, writes
//     ready bytes, and knows the length of the body beforehand.
//
// The slots held for "refusal" make so large a heap that a short round may see no
// garbage collection, and pay for fresh pages instead. A longer -time evens that out.
package main
