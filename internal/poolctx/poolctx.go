// Package poolctx has two kinds of context by which the Transport asks more of
// package pool than its public API offers.
package poolctx

import "context"

// Again is for a request's later calls of Pool.Checkout, after it has found a resource
// unusable. They close no expired resources, since its first call has done its share.
type Again struct {
	context.Context
	// NoReuse asks for an empty slot, even if a resource is idle.
	NoReuse bool
}

// Opening is a context for Lease.Open that follows the attempt which it starts,
// also after the caller has left. The pool calls its methods under no lock.
type Opening interface {
	context.Context
	// Ended is given the outcome that the pool has counted. It may be given it twice.
	Ended(err error)
	// AwaitClose follows a failure. The attempt counts against the limits until
	// AwaitClose returns. returned is closed once the open function has returned,
	// and the pool has closed any resource that came too late.
	AwaitClose(returned <-chan struct{})
}
