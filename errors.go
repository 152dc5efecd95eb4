package silkpool

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/silkpool/silkpool/internal/dial"
	"github.com/silkpool/silkpool/internal/httperr"
	"github.com/silkpool/silkpool/internal/observe"
	"github.com/silkpool/silkpool/pool"
)

// Match these with errors.Is. Each has a type of its own, with an ErrorType
// method that gives telemetry a short fixed name.
var (
	// ErrPoolFull is matched by a *PoolFullError. This hop wrote nothing, but an
	// earlier hop of a redirect may have: only a Receipt says whether the request
	// may be sent again.
	ErrPoolFull error = &PoolFullError{}

	// ErrPoolClosed is returned after Close or Shutdown. This hop wrote nothing,
	// but an earlier hop of a redirect may have: only a Receipt says whether the
	// request may be sent again.
	ErrPoolClosed error = poolClosedError{}

	// ErrInvalidConfig is matched by a *ConfigError.
	ErrInvalidConfig error = &ConfigError{}

	// ErrOpeningExpired is returned when opening a connection outlasts
	// Config.OpenTimeout. It is a timeout.
	ErrOpeningExpired error = openingExpiredError{}

	// ErrReusedConnClosed is matched when a reused connection ends before the
	// first byte of the response. Usually the server closed it as idle while the
	// request was on its way, but the server may also have acted on the request.
	// The error wraps its cause.
	ErrReusedConnClosed error = reusedConnClosedError{}

	// ErrAddrDenied is matched when Config.AllowAddr refuses an address.
	ErrAddrDenied error = dial.DeniedError{}

	// ErrAborted ends the exchanges that Shutdown stops waiting for.
	ErrAborted error = abortedError{}
)

// PoolFullError is a refusal. Its counts cover the origin if Limit is
// pool.LimitPerOrigin, and otherwise the whole pool.
//
// Mostly Opening points to a stalled dial. A large OldestAge points to a slow
// upstream or an unclosed body, and a small one to a limit that is too low.
type PoolFullError struct {
	Origin  string     // of the refused request, as "https://example.com:443"
	Limit   pool.Limit // the one that refused
	Max     int        // the value of that limit
	Opening int        // slots that are dialling or in a handshake
	Leased  int        // slots that carry an exchange
	// OldestOrigin and OldestAge describe the slot that has been opening or
	// leased for longest.
	OldestOrigin string
	OldestAge    time.Duration
}

var limitFields = map[pool.Limit]string{
	pool.LimitTotal:     "MaxTotal",
	pool.LimitPerOrigin: "MaxPerOrigin",
	pool.LimitIdle:      "MaxIdle",
}

// Error names the Config field to raise.
func (e *PoolFullError) Error() string {
	if e.Limit == "" {
		return "silkpool: pool full"
	}
	if e.Max == 0 {
		return "silkpool: pool full for " + e.Origin + ": Config.DisableKeepAlives keeps nothing idle"
	}
	text := fmt.Sprintf("silkpool: pool full for %s: Config.%s is %d, with %d opening and %d leased",
		e.Origin, limitFields[e.Limit], e.Max, e.Opening, e.Leased)
	if e.OldestOrigin != "" {
		text += fmt.Sprintf(", the oldest for %v by %s", e.OldestAge.Round(time.Millisecond), e.OldestOrigin)
	}
	return text
}

// Is matches ErrPoolFull.
func (e *PoolFullError) Is(target error) bool { return target == ErrPoolFull }

// ErrorType returns "pool_full".
func (e *PoolFullError) ErrorType() string { return "pool_full" }

// ConfigError reports an invalid Config.
type ConfigError struct {
	Field string // its name in Config

	problem string
}

// Error names the field, its value and its range.
func (e *ConfigError) Error() string {
	if e.Field == "" {
		return "silkpool: invalid Config"
	}
	return "silkpool: invalid Config: " + e.Field + " " + e.problem
}

// Is matches ErrInvalidConfig.
func (e *ConfigError) Is(target error) bool { return target == ErrInvalidConfig }

// ErrorType returns "invalid_config".
func (e *ConfigError) ErrorType() string { return "invalid_config" }

type poolClosedError struct{}

func (poolClosedError) Error() string     { return "silkpool: pool closed" }
func (poolClosedError) ErrorType() string { return "pool_closed" }

type openingExpiredError struct{ httperr.Expired }

func (openingExpiredError) Error() string {
	return "silkpool: timeout opening a connection (Config.OpenTimeout)"
}
func (openingExpiredError) ErrorType() string { return "opening_expired" }

type stallError struct {
	httperr.Expired
	doing string
}

func (e stallError) Error() string {
	return "silkpool: timeout " + e.doing + ": no progress within Config.StallTimeout"
}
func (stallError) ErrorType() string { return "stall_timeout" }

var (
	errReadStalled  error = stallError{doing: "reading the response body"}
	errWriteStalled error = stallError{doing: "writing the request"}
)

type reusedConnClosedError struct{ cause error }

func (e reusedConnClosedError) Error() string {
	const text = "silkpool: reused connection closed before the response; the server may have received the request"
	if e.cause == nil {
		return text
	}
	return text + ": " + e.cause.Error()
}
func (e reusedConnClosedError) Unwrap() error { return e.cause }
func (reusedConnClosedError) Is(target error) bool {
	_, ok := target.(reusedConnClosedError)
	return ok
}
func (reusedConnClosedError) ErrorType() string { return "reused_conn_closed" }

type abortedError struct{}

func (abortedError) Error() string     { return "silkpool: exchange aborted by Shutdown" }
func (abortedError) ErrorType() string { return "aborted" }

// refuser makes refusals. They come in storms, when the process is at its
// busiest, so it remembers the name of the last origin.
type refuser struct{ last atomic.Pointer[namedOrigin] }

type namedOrigin struct {
	origin observe.Origin
	name   string
}

func (r *refuser) refuse(k dial.Key, full pool.FullError[dial.Key]) error {
	last := r.last.Load()
	if last == nil || last.origin != k.Origin {
		last = &namedOrigin{k.Origin, k.Origin.String()}
		r.last.Store(last)
	}
	refusal := &PoolFullError{
		Origin: last.name, Limit: full.Limit, Max: full.Max,
		Opening: full.Opening, Leased: full.Leased, OldestOrigin: last.name, OldestAge: full.OldestAge,
	}
	if oldest := full.OldestOrigin.Origin; oldest != k.Origin {
		refusal.OldestOrigin = oldest.String()
	}
	return refusal
}

// fromPool restates an error of the pool in the Transport's terms.
func fromPool(err error) error {
	switch err {
	case pool.ErrClosed:
		return ErrPoolClosed
	case pool.ErrOpeningExpired:
		return ErrOpeningExpired
	}
	return err
}
