package silkpool

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/silkpool/silkpool/internal/dial"
	"github.com/silkpool/silkpool/internal/httperr"
	"github.com/silkpool/silkpool/pool"
)

// Match these with errors.Is. Each has a type of its own, with an ErrorType
// method that gives telemetry a short fixed name. ErrPoolClosed, ErrInvalidConfig
// and ErrAddrDenied also have a RetryableError method that returns false, which
// the AWS SDK asks.
var (
	// ErrPoolFull is matched by a *PoolFullError. This hop wrote nothing, but an
	// earlier hop of a redirect may have: only a Receipt says whether the request
	// may be sent again.
	ErrPoolFull error = &PoolFullError{}

	// ErrPoolClosed is returned after Close or Shutdown. This hop wrote nothing,
	// but an earlier hop of a redirect may have: only a Receipt says whether the
	// request may be sent again.
	ErrPoolClosed error = httperr.ErrPoolClosed

	// ErrInvalidConfig is matched by a *ConfigError.
	ErrInvalidConfig error = &ConfigError{}

	// ErrOpeningExpired is returned when opening a connection outlasts
	// Config.OpenTimeout. It is a timeout.
	ErrOpeningExpired error = httperr.ErrOpeningExpired

	// ErrReusedConnClosed is matched when a reused connection ends before the
	// first byte of the response. Usually the server closed it as idle while the
	// request was on its way, but the server may also have acted on the request:
	// [Receipt.Unprocessed] can often tell. The error wraps its cause.
	ErrReusedConnClosed error = httperr.ReusedConnClosed(nil)

	// ErrAddrDenied is matched when Config.AllowAddr refuses an address.
	ErrAddrDenied error = dial.DeniedError{}

	// ErrAborted ends the exchanges that Shutdown stops waiting for.
	ErrAborted error = httperr.ErrAborted
)

// PoolFullError is a refusal. Its counts cover what Limit does: the origin, the
// partition, or else the whole pool.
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
	// OldestUnread tells that it holds a response whose body nobody is reading.
	OldestUnread bool
	// Partition is the request's, whichever limit refused. The error's text leaves it out.
	Partition string
	// Redirected tells that the request follows a redirect, so an earlier hop was sent.
	Redirected bool
}

var limitFields = map[pool.Limit]string{
	pool.LimitTotal:        "MaxTotal",
	pool.LimitPerOrigin:    "MaxPerOrigin",
	pool.LimitPerPartition: "MaxPerPartition",
	pool.LimitIdle:         "MaxIdle",
}

// Error names the Config field to raise.
func (e *PoolFullError) Error() string {
	if e.Limit == "" {
		return "silkpool: pool full"
	}
	if e.Limit == pool.LimitIdle && e.Max == 0 {
		return "silkpool: pool full for " + e.Origin + ": Config.DisableKeepAlives keeps nothing idle"
	}
	text := fmt.Sprintf("silkpool: pool full for %s: Config.%s is %d, with %d opening and %d leased",
		e.Origin, limitFields[e.Limit], e.Max, e.Opening, e.Leased)
	if idle := e.idle(); idle > 0 {
		text += fmt.Sprintf(" and %d idle", idle)
	}
	if e.OldestOrigin != "" {
		text += fmt.Sprintf(", the oldest for %v by %s", e.OldestAge.Round(time.Millisecond), e.OldestOrigin)
	}
	if e.OldestUnread {
		text += ", a response that nobody is reading (is its body unclosed?)"
	}
	if e.Limit == pool.LimitPerOrigin {
		text += "; if Config.Origins sets the limit for this origin, raise it there"
	}
	return text
}

// idle is above zero only when Warm is refused: a request would have taken or
// evicted an idle connection.
func (e *PoolFullError) idle() int {
	switch e.Limit {
	case pool.LimitIdle:
		return e.Max
	case pool.LimitPerPartition:
		return 0
	}
	return e.Max - e.Opening - e.Leased
}

// Timeout returns false. It makes the error a net.Error, by which proxies choose 502.
func (e *PoolFullError) Timeout() bool { return false }

// Temporary tells retry libraries to try again, unless an earlier hop was sent.
func (e *PoolFullError) Temporary() bool { return !e.Redirected }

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

// RetryableError returns false: no retry can mend it.
func (e *ConfigError) RetryableError() bool { return false }

// ErrorType returns "invalid_config".
func (e *ConfigError) ErrorType() string { return "invalid_config" }

// refuser makes refusals. They come in storms, when the process is at its
// busiest, so it remembers the name of the last origin.
type refuser struct{ last atomic.Pointer[namedOrigin] }

type namedOrigin struct {
	origin dial.Origin
	name   string
}

// newRefusal is a refusal that only its own request has seen. Any other
// *PoolFullError, such as one that a dialer returns, is not ours to change.
type newRefusal PoolFullError

func (r *newRefusal) Error() string { return (*PoolFullError)(r).Error() }

func (r *refuser) refuse(k dial.Key, full pool.FullError[dial.Key]) error {
	last := r.last.Load()
	if last == nil || last.origin != k.Origin {
		last = &namedOrigin{k.Origin, k.Origin.String()}
		r.last.Store(last)
	}
	refusal := &newRefusal{
		Origin: last.name, Partition: k.Partition, Limit: full.Limit, Max: full.Max,
		Opening: full.Opening, Leased: full.Leased, OldestOrigin: last.name, OldestAge: full.OldestAge,
	}
	if oldest := full.OldestOrigin.Origin; oldest != k.Origin {
		refusal.OldestOrigin = oldest.String()
	}
	return refusal
}

// asRefusal adds what the pool cannot know to a refusal. For any other error it returns nil.
func (t *Transport) asRefusal(err error, req *http.Request, key dial.Key) error {
	refusal, ok := err.(*newRefusal)
	if !ok {
		return nil
	}
	refusal.Redirected = req.Response != nil
	refusal.OldestUnread = t.conns.OldestUnread(key, refusal.Limit)
	return (*PoolFullError)(refusal)
}
