// Package h1 speaks the client side of one HTTP/1 exchange. A [Request] puts on
// the wire the bytes that net/http would, a [Reader] accepts the replies that
// net/http accepts, and [Reader.Verdict] says whether the connection may carry
// another exchange.
//
// The package neither dials nor closes. To interrupt an exchange, close its
// connection. Most programs want silkpool.Transport instead.
package h1
