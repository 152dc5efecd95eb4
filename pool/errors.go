package pool

import (
	"context"
	"errors"
	"fmt"
	"time"
)

var (
	// ErrFull is matched by every *FullError.
	ErrFull = errors.New("pool: full")
	// ErrClosed is returned by a checkout or an opening that ends after Close.
	ErrClosed = errors.New("pool: closed")
	// ErrKeyRejected is returned for a key that Config.Accepts turns down.
	ErrKeyRejected = errors.New("pool: key not accepted")
	// ErrOpeningExpired is returned by an opening that outlasts Config.OpenTimeout.
	ErrOpeningExpired = errors.New("pool: opening expired")

	errNotReserved = errors.New("pool: the lease holds no empty slot")
	errNotWanted   = fmt.Errorf("pool: the abandoned opening is no longer wanted: %w", context.Canceled)
)

// Limit names one of a pool's bounds.
type Limit string

// The limits that can refuse a checkout.
const (
	LimitTotal        Limit = "total"
	LimitPerOrigin    Limit = "per_origin"
	LimitPerPartition Limit = "per_partition"
	LimitIdle         Limit = "idle" // refuses only Pool.Reserve
)

// FullError is a refusal. Its figures describe the scope of the limit that
// refused: one origin, one partition, or else the whole pool.
type FullError[K comparable] struct {
	Limit   Limit
	Max     int
	Opening int
	Leased  int
	// OldestOrigin and OldestAge describe the slot that has been opening or
	// leased for longest. They are zero if there is none.
	OldestOrigin K
	OldestAge    time.Duration
}

// Error names the limit, and no key: keys may hold secrets.
func (e *FullError[K]) Error() string {
	return fmt.Sprintf("pool: full at the %s limit of %d (%d opening, %d leased)", e.Limit, e.Max, e.Opening, e.Leased)
}

// Is matches ErrFull.
func (e *FullError[K]) Is(target error) bool { return target == ErrFull }

// Reason says why a resource left the pool. Stats counts each one, so callers
// who add their own should keep to a fixed set.
type Reason string

// The reasons that the pool gives by itself.
const (
	Expired    Reason = "expired"     // idle for too long
	Evicted    Reason = "evicted"     // its slot was needed for another key
	IdleLimit  Reason = "idle_limit"  // more than MaxIdle were idle
	Pruned     Reason = "pruned"      // by Prune or Flush
	PoolClosed Reason = "pool_closed" // by Close, or returned after it
	OpenedLate Reason = "opened_late" // its opening was cancelled or had expired
	Failed     Reason = "failed"      // the callback of Do failed or panicked
)
