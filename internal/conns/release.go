package conns

import (
	"errors"
	"time"

	"github.com/silkpool/silkpool/h1"
	"github.com/silkpool/silkpool/internal/call"
	"github.com/silkpool/silkpool/internal/httperr"
	"github.com/silkpool/silkpool/internal/task"
	"github.com/silkpool/silkpool/pool"
)

// The reasons for closing a connection that only this package gives.
const (
	reasonStale       call.Reason = "stale" // it failed the check before reuse
	reasonAborted     call.Reason = "aborted"
	reasonPurged      pool.Reason = "purged" // a newer sibling turned out to be closed
	reasonMaxRequests pool.Reason = "max_requests"
	reasonMaxLifetime pool.Reason = "max_lifetime"
)

// Release is the one decision on reuse. It asks the protocol, the route, the
// connection's budgets and last the pool.
func (seat *Seat) Release(e call.Ending) (kept bool) {
	c := seat.conn
	defer seat.trail.end()
	defer c.unsetUser(seat.call)
	if failure, ok := e.Cause.(httperr.ConnError); ok && failure.HungUp() && seat.lease.Reused {
		seat.learn()
	}
	if c.requests++; e.KeepAlive > 0 {
		c.keepAlive = e.KeepAlive
	}
	why := pool.Reason(e.Why)
	switch {
	case why == pool.Reason(h1.Upgraded):
		seat.set.noteGone(c, why)
		seat.lease.Detach(why)
		return false
	case why != "":
	case seat.lastUse:
		why = pool.Reason(h1.ResponseClose)
	case c.requests == seat.set.opts.MaxRequestsPerConn:
		why = reasonMaxRequests
	case c.lifeLeft() <= 0:
		why = reasonMaxLifetime
	default:
		return seat.offer()
	}
	if e.Abrupt {
		c.sock.Abort()
	}
	seat.discard(why)
	return false
}

// discard frees the slot once the socket is closed. A wrapper's Close is the
// caller's code: if it is slow, it goes on without holding up a deadline or the
// search for another connection, and the next opening waits for it instead.
func (seat *Seat) discard(why pool.Reason) {
	if sock := seat.lease.Resource.sock; sock.Foreign() {
		hurry := seat.call.Interrupted()
		if why == pool.Reason(reasonStale) {
			hurry = task.ClosedChan
		}
		if done, _ := sock.Close(hurry); !done {
			seat.lease.DiscardLater(why)
			return
		}
	}
	seat.lease.Discard(why)
}

func (seat *Seat) offer() (kept bool) {
	seat.offered = true
	if limit := seat.set.beginIdle(seat.lease.Resource); limit > 0 {
		seat.refusal = seat.lease.ReleaseFor(limit)
	} else {
		seat.refusal = pool.Reason(h1.ExtraBytes)
		seat.discard(seat.refusal)
	}
	return seat.refusal == ""
}

// learn follows a reused connection's close. Whatever closed it has probably
// closed those that were idle for longer, and will do so again.
func (seat *Seat) learn() {
	seat.lease.PurgeOlder(reasonPurged)
	if limit, learned := seat.set.lessons.learn(seat.conn.origin, seat.lease.IdleFor); learned {
		seat.set.pool.ShortenIdle(seat.To.Key, limit)
	}
}

// Report tells the observers and the PutIdleConn hook.
func (seat *Seat) Report() {
	if !seat.leasedAt.IsZero() {
		held := time.Since(seat.leasedAt)
		for _, o := range seat.set.news.audience() {
			o.Returned(seat.To.Key.Origin, held)
		}
	}
	seat.set.news.tell()
	if trace := seat.call.Trace; seat.offered && trace != nil && trace.PutIdleConn != nil {
		var err error
		if seat.refusal != "" {
			err = errors.New("silkpool: connection not kept: " + string(seat.refusal))
		}
		trace.PutIdleConn(err)
	}
}
