//go:build linux

// Command idlerace counts the POSTs that fail because a server closes an idle
// connection, and how many of those a Receipt proves unprocessed. It prints
// Markdown, and exits with 1 if a server logged a request that was proved. It needs
// Linux with user namespaces and /dev/net/tun, nginx and haproxy, and takes about
// three minutes:
//
//	go run -C bench ./idlerace
//
// # Method
//
// Clients reach each server over a wire with a round trip of 20 ms, by TLS unless
// -plain is given. No server sends a Keep-Alive hint. Each caller has a Transport of
// its own and one request in flight, so its pause is its connection's idle time.
//
// At the idle limit: the servers close a connection after 1 s. Ten callers of each
// kind make 1,000 POSTs between them, after pauses that spread evenly over 50 ms on
// either side of that. After a failure, an untimed POST opens the next connection.
//
// Across reloads: the limit is a minute, and the server is reloaded ten times, a
// second apart. Twenty callers of each kind pause for up to 100 ms between POSTs.
// nginx gets SIGHUP, and haproxy SIGUSR2. Go's server hands its listener to a new
// http.Server and shuts the old one down.
//
// A POST is http.NewRequest with a bytes.Reader of 200 bytes, sent by http.Client.
// The callers of silkpool send a proved POST again, and those of net/http send
// nothing again, though net/http may. Each attempt has its own URL, which the server
// logs. A duplicate is an order that the log holds more than once.
package main
