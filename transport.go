// Package silkpool is a drop-in replacement for http.Transport that speaks
// HTTP/1 over a bounded connection pool:
//
//	client := &http.Client{Transport: silkpool.New(silkpool.Config{MaxPerOrigin: 64})}
//
// Each connection takes one slot of the pool while it is opening, leased to a
// request, or idle. A request that finds no slot fails at once with [ErrPoolFull].
// None is ever sent again, and a [Receipt] tells whether the caller may do that.
// The README lists the promises in full.
package silkpool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"

	"github.com/silkpool/silkpool/internal/call"
	"github.com/silkpool/silkpool/internal/conns"
	"github.com/silkpool/silkpool/internal/dial"
	"github.com/silkpool/silkpool/internal/exchange"
	"github.com/silkpool/silkpool/internal/observe"
	"github.com/silkpool/silkpool/internal/task"
	"github.com/silkpool/silkpool/pool"
)

// Transport is an http.RoundTripper for HTTP/1 on a bounded connection pool.
// It is safe for concurrent use and must not be copied. The zero Transport
// behaves as New(Config{}).
type Transport struct {
	door // lets package otelx in

	setup   sync.Once
	invalid error
	limits  Stats // with only its limits set
	routes  *dial.Router
	conns   *conns.Set
	wire    exchange.Options
}

type door = observe.Door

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
	cfg = cfg.withDefaults()
	t.limits = Stats{MaxTotal: cfg.MaxTotal, MaxPerOrigin: cfg.MaxPerOrigin, MaxPerPartition: cfg.MaxPerPartition, MaxIdle: cfg.MaxIdle}
	t.routes = dial.NewRouter(cfg.forDial())
	t.conns, t.wire = conns.New(cfg.forConns(t.routes)), cfg.forExchange()
	t.door = observe.DoorTo(observed{t.conns, t})
}

// ready returns t, having given a zero Transport its defaults.
func (t *Transport) ready() *Transport {
	t.setup.Do(func() { t.configure(Config{}) })
	return t
}

// Counts returns the number of connections in each state.
func (t *Transport) Counts() pool.Counts { return t.ready().conns.Counts() }

// Collect closes the idle connections that have expired, and returns how many.
// Otherwise each request closes a few. It counts as one caller against the limits.
func (t *Transport) Collect() int { return t.ready().conns.Collect() }

// Maintain calls Collect until ctx ends or the Transport is closed, so that a
// connection is closed within a second of its expiry. Run it on a goroutine of
// your own.
func (t *Transport) Maintain(ctx context.Context) { t.ready().conns.Maintain(ctx) }

var errWarmURL = errors.New("silkpool: Warm needs a context and a valid URL")

// Warm opens connections to the origin of url, one at a time and by the route and
// partition that a GET under ctx would take, until n are idle. It sends no
// request, counts as one caller against the limits, and keeps what it has opened
// if it fails. An n beyond a limit ends in ErrPoolFull. Connections that are
// already idle count without being checked.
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
	if err := exchange.Validate(req); err != nil {
		return err
	}
	to, err := t.route(req)
	if err != nil {
		return err
	}
	var c call.Call
	c.Begin(req)
	defer c.Leave(false)
	// Requests may take connections as fast as they are opened, so n also bounds the work.
	for range max(n, 1) {
		if opened, err := t.conns.Warm(&c, to, n); !opened {
			task.Repanic(err)
			return cmp.Or(t.asRefusal(err, req, to.Key), err)
		}
	}
	return nil
}

// CloseIdleConnections closes the idle connections, and those now in use as they
// return. It cancels the openings that go on under Config.FinishOpenings, and
// counts as one caller against the limits. The Transport stays usable.
func (t *Transport) CloseIdleConnections() { t.ready().conns.Flush() }

// Close refuses new requests with ErrPoolClosed, closes every idle connection
// and returns the first error. It does not wait: exchanges in flight finish, and
// their connections then close. Later calls do nothing.
func (t *Transport) Close() error { return t.ready().conns.Close() }

// Shutdown is Close, followed by a wait for the exchanges in flight. If ctx ends
// first, it fails them with ErrAborted and returns the context's cause.
// Connections that were handed over by a 101 are their owners' to close.
func (t *Transport) Shutdown(ctx context.Context) error { return t.ready().conns.Shutdown(ctx) }
