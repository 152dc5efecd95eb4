// Package h1 is the client side of HTTP/1 on one connection. A [Request] writes
// the same bytes as net/http, a [Reader] accepts the same responses as net/http,
// and [Reader.Verdict] says whether the connection can be reused.
//
// In this package, an "exchange" is one request and its response. The "head" of
// a request or response is all that comes before its body: the first line, the
// headers and the blank line after them.
//
// The package does not dial or close connections. To interrupt an exchange, close
// its connection. Most programs should use silkpool.Transport instead.
package h1
