// Package multiplex pools resources that serve several uses at once, such as
// HTTP/2 or QUIC connections. It keeps the accounts and nothing else: it starts
// no goroutine, and never builds, uses or closes a resource itself.
//
// Three parties share a [Pool]:
//
//   - Callers ask [Pool.Reserve] for room. They get a [Use] of an existing
//     resource, or else a [Construction], which is the right to build one.
//   - The driver of each [Resource], whatever speaks its protocol, reports how
//     many uses it can take, and drains it when it should take no more.
//   - A cleanup loop takes work from [Pool.NextCleanup]. Room stays charged until
//     the loop acknowledges that work, so a pool needs one running.
package multiplex
