//go:build linux

// Command idlerace counts the POSTs that fail because a server closes an idle
// connection, how many of those a Receipt proves unprocessed, and what silkpool's
// learned idle limit costs in handshakes. It prints Markdown, and exits with 1 if a
// server logged a request that was proved. It needs Linux with user namespaces and
// /dev/net/tun, nginx, haproxy and Debian's apache2-bin, and takes about three minutes:
//
//	go run -C bench ./idlerace
//	go run -C bench ./idlerace -servers Apache -posts 200
//
// # Method
//
// Clients reach each server over a wire with a round trip of 20 ms, by TLS unless
// -plain is given. Each caller has a Transport of its own and one request in flight,
// so its pause is its connection's idle time.
//
// Apache runs twice. The second time every request has "Connection: keep-alive", to
// which Apache replies with a Keep-Alive hint. No other server sends one.
//
// At the idle limit: the servers close a connection after 1 s. Ten callers of each
// kind make 1,000 POSTs between them, after pauses that spread evenly over 50 ms on
// either side of that. After a failure, an untimed POST opens the next connection.
// A silkpool Transport learns a limit from three such failures, or from more if it gets
// a response after a longer pause in between. Stats shows when it has learned one.
//
// Across reloads: the limit is a minute, and the server is reloaded ten times, a
// second apart. Twenty callers of each kind pause for up to 100 ms between POSTs.
// nginx gets SIGHUP, haproxy SIGUSR2 and Apache SIGUSR1. Go's server hands its listener
// to a new http.Server and shuts the old one down.
//
// With aborts: the limit is a minute, and Go's server aborts its handler for one request
// in a hundred, after reading and logging it. Ten callers of each kind make 1,000 POSTs
// between them, after pauses that spread evenly up to 1 s.
//
// To a client, a reload or an abort looks like an idle close. One that learned a limit
// from it would make more handshakes than net/http, which learns nothing.
//
// A POST is http.NewRequest with a bytes.Reader of 200 bytes, sent by http.Client.
// The callers of silkpool send a proved POST again, and those of net/http send
// nothing again, though net/http may. Each attempt has its own URL, which the server
// logs. A duplicate is an order that the log holds more than once.
package main
