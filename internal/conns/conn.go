package conns

import (
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/silkpool/silkpool/internal/call"
	"github.com/silkpool/silkpool/internal/dial"
	"github.com/silkpool/silkpool/internal/observe"
	"github.com/silkpool/silkpool/internal/socket"
	"github.com/silkpool/silkpool/internal/task"
	"github.com/silkpool/silkpool/pool"
)

const unlimited = time.Duration(math.MaxInt64)

// conn is a pooled connection. Its counters belong to whoever holds its lease.
type conn struct {
	sock   *socket.Conn
	link   dial.Link
	opts   *Options // that opened it
	origin dial.Origin
	opened time.Time

	lifetime  time.Duration // zero if unlimited
	keepAlive time.Duration // the server's last hint; zero if it gave none
	requests  int           // that it has completed

	closeNoted atomic.Bool

	// mu keeps user from being recycled for another request while it is looked at.
	mu   sync.Mutex
	user *call.Call
}

func newConn(link dial.Link, opts *Options, origin dial.Origin) *conn {
	c := &conn{sock: socket.New(link.Conn), link: link, opts: opts, origin: origin, opened: time.Now()}
	if limit := opts.MaxConnLifetime; limit > 0 {
		// Connections that were opened together should not all retire together.
		c.lifetime = limit - rand.N(limit/10+1)
	}
	return c
}

func (c *conn) withUser(visit func(*call.Call)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.user != nil {
		visit(c.user)
	}
}

func (c *conn) setUser(user *call.Call) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.user = user
}

// unsetUser does nothing if another call has already taken the connection.
func (c *conn) unsetUser(user *call.Call) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.user == user {
		c.user = nil
	}
}

// beginIdle prepares c to be idle, and returns for how long. Zero means not at all.
func (s *Set) beginIdle(c *conn) time.Duration {
	limit := min(s.LimitsOf(c.opts, c.origin).IdleConnTimeout, c.lifeLeft())
	if hint := c.keepAlive; hint > 0 {
		// The margin covers the way to the server, whose clock also started earlier.
		limit = min(limit, max(hint-time.Second, hint/2))
	}
	limit = max(limit, 1)
	if c.opts != s.Options() || !c.sock.Idle(limit) {
		return 0
	}
	return limit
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

// closeConn is the pool's Close. The connection counts against the limits until it
// returns, which for a wrapper whose Close blocks is after a second.
func (s *Set) closeConn(c *conn, why pool.Reason) error {
	s.noteClosed(c, why)
	if why == pool.OpenedLate && s.events.wanted() {
		go task.IgnorePanic(s.FlushEvents) // its request has left, and there may be no other
	}
	_, err := c.sock.Close(max(s.closeTimeLeft(), wrapperCloseWait))
	return err
}

func (s *Set) noteClosed(c *conn, why pool.Reason) {
	if s.events.wanted() && !c.closeNoted.Swap(true) {
		origin, age := c.origin, time.Since(c.opened)
		s.events.add(func(o observe.Observer) { o.Closed(origin, age, string(why)) })
	}
}
