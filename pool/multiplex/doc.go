// Package multiplex pools resources that serve several uses at once, such as
// HTTP/2 or QUIC connections. It is generic and stands alone: silkpool's Transport
// does not use it.
//
// You build, use and close the resources. The [Pool] only counts them and decides
// who gets which. It starts no goroutine, and calls none of your code under its lock.
// Your code has three parts:
//
//   - Callers ask [Pool.Reserve] for a [Use] of a resource.
//   - The driver of each [Resource], which is the code that speaks its protocol,
//     reports how many uses it can take. It calls [Resource.Drain] when the
//     resource should take no more.
//   - A cleanup loop takes work from [Pool.NextCleanup]. Every pool needs one.
//
// Start from the short example, or from the HTTP/2 client that is built on
// [net/http.Transport.NewClientConn].
//
// # Limits
//
// [Config] has three limits for the whole pool:
//
//   - MaxResources limits the resources that are being built, live or retiring,
//     all together. It must be at least 1.
//   - MaxBuilding limits the resources that are being built at once. The default is 1.
//   - MaxWaiters limits the callers that wait in Reserve. The default is 0, so
//     Reserve fails at once when the pool is full.
//
// Each resource has two limits of its own. [Construction.Commit] sets both, and
// either may be [Unlimited]:
//
//   - Capacity is the number of uses at once, including those that are reserved or
//     abandoned. [Resource.SetCapacity] changes it.
//   - Credit is the number of uses that may still be activated. Releasing a use gives
//     no credit back. [Resource.SetCredit] changes it.
//
// A resource that has run out of either still counts towards MaxResources, until
// you give it more or it is retired.
//
// # Taking a use
//
// Reserve does the first of these that is possible:
//
//  1. If a resource has room, it returns a Use of the oldest such resource. Call
//     [Use.Activate] just before you start the work, and [Use.Release] after it.
//  2. If the limits allow another resource, it returns a [Construction]. Build the
//     resource and call Commit, or call [Construction.Abort]. Then call Reserve
//     again. Callers that are already waiting go first.
//  3. If the queue is not full, it waits. Waiters are served in order of arrival,
//     and leave when their context ends.
//  4. Otherwise it returns [ErrFull]. Shed the load.
//
// Activate checks the limits again. If the use no longer fits a lowered limit, or
// Drain or Close was called, it ends the reservation with [ErrRejected]. No work has
// started then, so it is safe to call Reserve again.
//
// # Cleaning up
//
// Call NextCleanup in a loop for the life of the pool. Ordinary use does not wake
// it. It returns two kinds of work:
//
//   - If [Cleanup.Abandoned] is nil, close the resource. It has become unused after
//     Drain, Prune or Close, or it was committed after Close.
//   - Otherwise [Use.Abandon] was called on that use. Undo its work, for example by
//     resetting its stream.
//
// The resource or use counts against the limits until you call [Cleanup.Done].
// [Cleanup.Requeue] puts the work back for another try.
//
// A Use, Construction or Cleanup that you drop without ending it counts against the
// limits for ever. So defer Release, Abort and Requeue: each does nothing once its
// receiver has ended.
//
// [Pool.Prune] retires unused resources, newest first, until the given number are
// in service. The pool has no idle timer, so call Prune from your own.
//
// # Shutting down
//
// [Pool.Close] fails the waiters with [ErrClosed] and drains every resource. It does
// not wait, and active uses continue. NextCleanup returns ErrClosed once every
// construction has ended and Done has been called for every resource. So the pool
// has shut down when your cleanup loop ends.
//
// # Measurements
//
// This command sends 1,000 requests at once through a pool of four connections, and
// counts on the server:
//
//	go test -race -run HTTP2 ./pool/multiplex
//
// The counts do not depend on the hardware:
//
//	Server's stream limit  Connections  Most streams on one  Waiting in the pool  Served
//	25                     4            25                   900                  1,000
//	250                    4            250                  0                    1,000
package multiplex
