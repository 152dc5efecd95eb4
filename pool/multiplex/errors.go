package multiplex

import "errors"

var (
	// ErrFull means that the pool has no room and no place left in its queue.
	ErrFull = errors.New("multiplex: pool is full")

	// ErrClosed means that [Pool.Close] has been called.
	ErrClosed = errors.New("multiplex: pool is closed")

	// ErrRejected means that a reservation could not be activated. Nothing was
	// opened, so the caller may reserve again.
	ErrRejected = errors.New("multiplex: reservation rejected")
)
