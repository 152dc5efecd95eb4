package silkpool

import (
	"context"
	"crypto/tls"
	"math"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/silkpool/silkpool/h1"
	"github.com/silkpool/silkpool/internal/dial"
	"github.com/silkpool/silkpool/internal/observe"
	"github.com/silkpool/silkpool/internal/socket"
	"github.com/silkpool/silkpool/pool"
)

const unlimited = time.Duration(math.MaxInt64)

// conn is a pooled connection. Its counters belong to whoever holds its lease.
type conn struct {
	*socket.Conn
	tls    *tls.ConnectionState // shared by all its responses
	origin observe.Origin
	opened time.Time

	lifetime  time.Duration // zero if unlimited
	keepAlive time.Duration // the server's last hint; zero if it gave none
	requests  int

	user atomic.Pointer[exchange] // for Shutdown to find
}

// open fills a reserved slot with a new connection. If it fails, the slot is free.
func (t *Transport) open(ctx context.Context, slot *lease, to dial.Target) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(t.aborting, func() { cancel(ErrAborted) })()

	began := time.Now()
	err := fromPool(slot.Open(ctx, func(ctx context.Context) (*conn, error) {
		link, err := t.routes.Connect(ctx, to)
		if err != nil {
			return nil, err
		}
		c := &conn{Conn: socket.New(link.Conn), tls: link.TLS, origin: to.Key.Origin, opened: time.Now()}
		if limit := t.cfg.MaxConnLifetime; limit > 0 {
			// Connections that were opened together should not all retire together.
			c.lifetime = limit - rand.N(limit/10+1)
		}
		return c, nil
	}))
	for _, o := range t.observers.list() {
		o.Opened(to.Key.Origin, time.Since(began), err)
	}
	return err
}

// putIdle offers a sound connection to the pool, and returns why not if it was closed instead.
func (t *Transport) putIdle(slot *lease) pool.Reason {
	c := slot.Resource
	if !c.Idle() {
		slot.Discard(pool.Reason(h1.ExtraBytes))
		return pool.Reason(h1.ExtraBytes)
	}
	limit := c.lifeLeft()
	if hint := c.keepAlive; hint > 0 {
		// The margin covers the way to the server, whose clock also started earlier.
		limit = min(limit, max(hint-time.Second, hint/2))
	}
	return slot.ReleaseFor(limit)
}

// lifeLeft goes by whichever clock shows more, as the monotonic one stands
// still while the machine sleeps.
func (c *conn) lifeLeft() time.Duration {
	if c.lifetime == 0 {
		return unlimited
	}
	now := time.Now()
	return c.lifetime - max(now.Sub(c.opened), now.Round(0).Sub(c.opened))
}

func (t *Transport) closeConn(c *conn, why pool.Reason) error {
	defer t.noteGone(c, why)
	return c.Close()
}

func (t *Transport) noteGone(c *conn, why pool.Reason) {
	for _, o := range t.observers.list() {
		o.Closed(c.origin, time.Since(c.opened), string(why))
	}
}
