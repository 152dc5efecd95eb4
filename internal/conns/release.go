package conns

import (
	"crypto/tls"
	"errors"
	"time"

	"github.com/silkpool/silkpool/h1"
	"github.com/silkpool/silkpool/internal/call"
	"github.com/silkpool/silkpool/internal/httperr"
	"github.com/silkpool/silkpool/internal/socket"
	"github.com/silkpool/silkpool/pool"
)

// The reasons for closing a connection that only this package gives.
const (
	reasonStale        h1.Reason = "stale" // it failed the check before reuse
	reasonAborted      h1.Reason = "aborted"
	reasonMaxRequests  h1.Reason = "max_requests"
	reasonMaxLifetime  h1.Reason = "max_lifetime"
	reasonReconfigured h1.Reason = "pruned"      // like the idle connections that Reconfigure closes
	reasonPeerSilent   h1.Reason = "peer_silent" // the peer acknowledged nothing of a request

	reasonPurged       pool.Reason = "purged"        // a newer connection of its key turned out to be closed
	reasonPurgedSilent pool.Reason = "purged_silent" // the peer of a newer one was silent
)

// wrapperCloseWait is how long a request waits for its wrapped connection's Close.
const wrapperCloseWait = 8 * time.Millisecond

// Release is the one decision on reuse. It asks the protocol, the route, the
// connection's budgets and last the pool. Either way it frees the slot.
//
// A socket closes once, at the first of CloseUnanswered, CloseNow and Close. The
// later ones only wait for a wrapper's Close to return.
func (l *Lease) Release(e call.Ending) (kept bool) {
	c := l.conn
	defer l.leakInfo.leaveProfile()
	defer c.unsetUser(l.call)
	l.leaked = e.Reason == call.Leaked
	c.requests++
	if e.KeepAlive > 0 {
		c.keepAlive = e.KeepAlive
	}
	reason := e.Reason
	switch {
	case reason == h1.Upgraded:
		l.set.noteClosed(c, pool.Reason(reason))
		l.pooled.Detach(pool.Reason(reason))
		return false
	case e.Unanswered:
		reason = l.closeUnanswered(e)
	case reason != "":
	case l.lastUse:
		reason = h1.ResponseClose
	case c.requests == c.opts.MaxRequestsPerConn:
		reason = reasonMaxRequests
	case c.lifeLeft() <= 0:
		reason = reasonMaxLifetime
	default:
		return l.putIdle()
	}
	if e.Abrupt {
		c.sock.CloseNow()
	}
	l.discard(reason)
	return false
}

// closeUnanswered closes the connection of a request that failed without a response,
// and returns the reason to count. What has happened to a reused connection has
// probably happened to those that were idle for longer, so they are closed too.
func (l *Lease) closeUnanswered(e call.Ending) h1.Reason {
	c := l.conn
	failure, ofConn := e.Cause.(httperr.ConnError)
	if ofConn && e.WantProof {
		l.unprocessed = l.proveUnprocessed(failure)
	}
	attempted, peerSilent := c.sock.CloseUnanswered()
	l.unwritten.Store(!attempted)
	switch {
	case ofConn && failure.HungUp():
		if l.pooled.Reused {
			l.pooled.PurgeOlder(reasonPurged)
			l.learnIdleLimit()
		}
	case peerSilent && e.Reason != reasonAborted:
		if l.pooled.Reused {
			l.set.History.NoteFailure(c.link.Addr)
			l.pooled.PurgeOlder(reasonPurgedSilent)
		}
		return reasonPeerSilent
	}
	return e.Reason
}

func (l *Lease) learnIdleLimit() {
	if limit, learned := l.set.idleLimits.noteClose(l.conn.origin, l.conn.opened, l.pooled.IdleFor); learned {
		l.set.pool.ShortenIdle(l.To.Key, limit)
	}
}

// proveUnprocessed looks for proof that a failed request did not reach the server's
// application. It may wait for two round trips and a little more.
func (l *Lease) proveUnprocessed(failure httperr.ConnError) bool {
	link := &l.conn.link
	if failure.ResponseBegan {
		return false
	}
	// TLS 1.3 lets a client send before the server has judged its certificate.
	if l.first && link.CertAsked && link.TLS.Version == tls.VersionTLS13 && socket.IsCertificateAlert(failure.Err) {
		return true
	}
	return link.Direct && failure.HungUp() && l.conn.sock.ClosedFirst(failure.Err, l.call.Interrupted())
}

// discard closes the connection and frees the slot. If a wrapper's Close is slow,
// the slot is freed first, and the next dial at a limit waits for that Close.
func (l *Lease) discard(reason h1.Reason) {
	c, why := l.pooled.Resource, pool.Reason(reason)
	closed := true
	if c.sock.Wrapped() {
		wait := wrapperCloseWait
		if reason == reasonStale {
			wait = 0 // the request has more to do, or a refusal to return
		}
		l.set.noteClosed(c, why)
		closed, _ = c.sock.Close(wait)
	}
	if closed {
		l.pooled.Discard(why)
	} else {
		l.pooled.DiscardLater(why)
	}
}

func (l *Lease) putIdle() (kept bool) {
	c := l.pooled.Resource
	l.putIdleTried = true
	if limit := l.set.beginIdle(c); limit > 0 {
		l.putIdleErr = l.pooled.ReleaseFor(limit)
		return l.putIdleErr == ""
	}
	reason := h1.ExtraBytes
	if c.opts != l.set.Options() {
		reason = reasonReconfigured
	}
	l.putIdleErr = pool.Reason(reason)
	l.discard(reason)
	return false
}

// RunHooks tells the observers and the PutIdleConn hook what Release has done.
func (l *Lease) RunHooks() {
	if !l.leasedAt.IsZero() {
		held := time.Since(l.leasedAt)
		for _, o := range l.set.events.observers() {
			o.Returned(l.To.Key.Origin, held)
		}
	}
	l.set.FlushEvents()
	if trace := l.call.Trace; l.putIdleTried && trace != nil && trace.PutIdleConn != nil {
		var err error
		if l.putIdleErr != "" {
			err = errors.New("silkpool: connection not kept: " + string(l.putIdleErr))
		}
		trace.PutIdleConn(err)
	}
}
