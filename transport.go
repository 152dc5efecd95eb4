package silkpool

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/silkpool/silkpool/internal/dial"
	"github.com/silkpool/silkpool/pool"
)

// maintainEvery keeps Maintain well within a second of each expiry.
const maintainEvery = 500 * time.Millisecond

// Transport is an http.RoundTripper for HTTP/1 on a bounded connection pool.
// It is safe for concurrent use and must not be copied. The zero Transport
// behaves as New(Config{}).
type Transport struct {
	setup   sync.Once
	cfg     Config // frozen, with its defaults filled in
	invalid error
	routes  *dial.Router
	conns   *pool.Pool[dial.Key, *conn]

	closing   context.Context // ends at Close
	markClose context.CancelFunc
	aborting  context.Context // ends when Shutdown gives up waiting
	markAbort context.CancelFunc

	observers observers
}

type lease = pool.Lease[dial.Key, *conn]

var errWarmURL = errors.New("silkpool: Warm needs a context and a valid URL")

// New returns a Transport. It copies cfg, with its maps, headers and TLS trust,
// so later changes reach only a new Transport. If cfg is invalid, every
// RoundTrip returns the error of [Config.Validate].
func New(cfg Config) *Transport {
	t := new(Transport)
	t.setup.Do(func() { t.configure(cfg) })
	return t
}

func (t *Transport) configure(cfg Config) {
	if t.invalid = cfg.Validate(); t.invalid != nil {
		cfg = Config{}
	}
	t.cfg = cfg.withDefaults()
	t.routes = dial.NewRouter(t.cfg.dialOptions())
	t.closing, t.markClose = context.WithCancel(context.Background())
	t.aborting, t.markAbort = context.WithCancel(context.Background())
	// The pool accepts whatever Validate does.
	t.conns, _ = pool.New(pool.Config[dial.Key, *conn]{
		MaxTotal:     t.cfg.MaxTotal,
		MaxPerOrigin: t.cfg.MaxPerOrigin,
		MaxIdle:      t.cfg.MaxIdle,
		IdleTimeout:  t.cfg.IdleConnTimeout,
		OpenTimeout:  t.cfg.OpenTimeout,
		Origin:       func(k dial.Key) dial.Key { return dial.Key{Origin: k.Origin} },
		Close:        t.closeConn,
		Refuse:       new(refuser).refuse,
	})
}

// ready returns t, having given a zero Transport its defaults.
func (t *Transport) ready() *Transport {
	t.setup.Do(func() { t.configure(Config{}) })
	return t
}

// Counts returns the number of connections in each state.
func (t *Transport) Counts() pool.Counts { return t.ready().conns.Counts() }

// Collect closes the idle connections that have expired, and returns how many.
// Otherwise they stay open until the next request.
func (t *Transport) Collect() int { return t.ready().conns.Collect() }

// Maintain calls Collect until ctx ends or the Transport is closed, so that a
// connection is closed within a second of its expiry. Run it on a goroutine of
// your own.
func (t *Transport) Maintain(ctx context.Context) {
	t.ready()
	ticker := time.NewTicker(maintainEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			t.Collect()
		case <-ctx.Done():
			return
		case <-t.closing.Done():
			return
		}
	}
}

// Warm opens connections to the origin of url, one at a time and by the route
// that a GET would take, until n are idle. It sends no request, counts as one
// caller against the limits, and keeps what it has opened if it fails. An n
// beyond a limit ends in ErrPoolFull. Connections that are already idle count
// without being checked.
func (t *Transport) Warm(ctx context.Context, url string, n int) error {
	if t.ready().invalid != nil {
		return t.invalid
	}
	if n < 0 {
		return fmt.Errorf("silkpool: Warm: n is %d, want 0 or more", n)
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return errWarmURL // the parser's error quotes the URL, password and all
	}
	if err := validate(req); err != nil {
		return err
	}
	to, err := t.routes.Route(req)
	if err != nil {
		return err
	}
	// Requests may take connections as fast as they are opened, so n also bounds the work.
	for range max(n, 1) {
		slot, wanted, err := t.conns.Reserve(ctx, to.Key, n)
		if !wanted {
			return fromPool(err)
		}
		if err := t.open(ctx, &slot, to); err != nil {
			return err
		}
		t.putIdle(&slot)
	}
	return nil
}

// CloseIdleConnections closes the idle connections, and those now in use as
// they return. The Transport stays usable.
func (t *Transport) CloseIdleConnections() { t.ready().conns.Flush() }

// Close refuses new requests with ErrPoolClosed, closes every idle connection
// and returns the first error. It does not wait: exchanges in flight finish, and
// their connections then close. Later calls do nothing.
func (t *Transport) Close() error {
	t.ready().markClose()
	return t.conns.Close()
}

// Shutdown is Close, followed by a wait for the exchanges in flight. If ctx ends
// first, it fails them with ErrAborted and returns the context's cause.
// Connections that were handed over by a 101 are their owners' to close.
func (t *Transport) Shutdown(ctx context.Context) error {
	err := t.Close()
	select {
	case <-t.conns.Done():
	case <-ctx.Done():
	}
	if t.conns.Counts().Total == 0 {
		return err
	}
	t.markAbort()
	for _, c := range t.conns.Leased() {
		if x := c.user.Load(); x != nil {
			x.abort(reasonAborted, ErrAborted)
		}
	}
	<-t.conns.Done()
	return context.Cause(ctx)
}
