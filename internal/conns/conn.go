package conns

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"sync"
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
	origin dial.Origin
	opened time.Time

	lifetime  time.Duration // zero if unlimited
	keepAlive time.Duration // the server's last hint; zero if it gave none
	requests  int           // that it has completed

	// mu keeps user from being reused for another request while it is looked at.
	mu   sync.Mutex
	user *call.Call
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

// unsetUser spares a next user that has already taken the connection.
func (c *conn) unsetUser(user *call.Call) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.user == user {
		c.user = nil
	}
}

// connect runs on an opening's goroutine. A panic there becomes a wrapped error:
// the pool would raise a bare one even with the caller gone, and end the process.
func (s *Set) connect(ctx context.Context, attempt *dial.Attempt, to dial.Target) (c *conn, err error) {
	var link dial.Link
	task.Try(func() (err error) {
		link, err = attempt.Connect(ctx)
		return err
	}, func(result error) { err = result })
	if _, panicked := err.(*task.Panic); panicked {
		return nil, fmt.Errorf("%w", err)
	} else if err != nil {
		return nil, err
	}
	c = &conn{sock: socket.New(link.Conn), link: link, origin: to.Key.Origin, opened: time.Now()}
	if limit := s.opts.MaxConnLifetime; limit > 0 {
		// Connections that were opened together should not all retire together.
		c.lifetime = limit - rand.N(limit/10+1)
	}
	return c, nil
}

// beginIdle readies c for idling, and returns how long it may. Zero means not at all.
func (s *Set) beginIdle(c *conn) time.Duration {
	if !c.sock.Idle() {
		return 0
	}
	limit := min(s.TermsOf(c.origin).IdleConnTimeout, c.lifeLeft())
	if hint := c.keepAlive; hint > 0 {
		// The margin covers the way to the server, whose clock also started earlier.
		limit = min(limit, max(hint-time.Second, hint/2))
	}
	return max(limit, 1)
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

// closeConn is the pool's Close.
func (s *Set) closeConn(c *conn, why pool.Reason) error {
	var hurry <-chan struct{}
	if why == pool.PoolClosed {
		hurry = task.ClosedChan // no opening can follow, so there is no bound left to keep
	}
	_, err := c.sock.Close(hurry)
	if s.noteGone(c, why); why == pool.OpenedLate {
		defer task.Contain()
		s.news.tell() // it held no slot, and no caller is left to tell
	}
	return err
}

func (s *Set) noteGone(c *conn, why pool.Reason) {
	if s.news.wanted() {
		age := time.Since(c.opened)
		s.news.add(func(o observe.Observer) { o.Closed(c.origin, age, string(why)) })
	}
}
