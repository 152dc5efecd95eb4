package conns

import (
	"context"
	"crypto/tls"
	"errors"
	"net/http"
	"net/http/httptrace"
	"time"

	"github.com/silkpool/silkpool/internal/call"
	"github.com/silkpool/silkpool/internal/dial"
	"github.com/silkpool/silkpool/internal/httperr"
	"github.com/silkpool/silkpool/internal/observe"
	"github.com/silkpool/silkpool/internal/socket"
	"github.com/silkpool/silkpool/pool"
)

// Seat is one call's claim on a slot, and the call.Holder that gives it back.
type Seat struct {
	// To is where the call is going. Set it before Acquire.
	To dial.Target

	set   *Set
	call  *call.Call
	lease pool.Lease[dial.Key, *conn]
	conn  *conn // nil while the call has none
	first bool  // the connection has carried no request before
	trail *trail

	leasedAt time.Time // set only if somebody observes
	lastUse  bool      // the peer will close, though its response does not say so
	offered  bool      // to the pool, which may have had a refusal
	refusal  pool.Reason
}

// Acquire gives the call an idle connection or a new one, or fails holding nothing.
func (s *Set) Acquire(seat *Seat, c *call.Call, req *http.Request) (err error) {
	seat.set, seat.call = s, c
	if err := c.Check(); err != nil {
		return err
	}
	if seat.lease, err = s.pool.Checkout(c.Context, seat.To.Key); err != nil {
		return fromPool(err)
	}
	defer s.news.tell()
	seat.trail = s.beginTrail(req)
	if !seat.lease.Reused {
		err = seat.open()
	}
	if err == nil {
		err = seat.hold()
	}
	if err != nil {
		seat.trail.end()
	}
	return err
}

// Warm opens one connection and leaves it idle, unless n are idle already.
func (s *Set) Warm(c *call.Call, to dial.Target, n int) (opened bool, err error) {
	defer s.news.tell()
	seat := Seat{To: to, set: s, call: c}
	if seat.lease, opened, err = s.pool.Reserve(c.Context, to.Key, n); !opened {
		return false, fromPool(err)
	}
	if err := seat.open(); err != nil {
		return false, err
	}
	seat.offer()
	return true, nil
}

// open fills the reserved slot. If it fails, the slot is free.
func (seat *Seat) open() error {
	s, to, began := seat.set, seat.To, time.Now()
	ctx, done := seat.call.Opening()
	defer done()
	s.mu.Lock()
	s.opening[seat.call] = struct{}{}
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.opening, seat.call)
	}()
	seat.obeyShutdown()

	attempt := s.opts.Router.NewAttempt(to, func() {})
	err := fromPool(seat.lease.Open(ctx, func(ctx context.Context) (*conn, error) { return s.connect(ctx, attempt, to) }))
	if err != nil {
		attempt.GiveUp(errors.Is(err, context.DeadlineExceeded))
	}
	if s.news.wanted() {
		took := time.Since(began)
		s.news.add(func(o observe.Observer) { o.Opened(to.Key.Origin, took, err) })
	}
	return err
}

func (seat *Seat) hold() error {
	c := seat.lease.Resource
	seat.conn, seat.first = c, c.requests == 0
	if seat.set.news.wanted() {
		seat.leasedAt = time.Now()
	}
	c.setUser(seat.call)
	seat.obeyShutdown()
	if seat.call.Hold(seat) {
		return nil
	}
	if seat.lease.Reused {
		seat.discard(pool.Reason(call.Canceled)) // a return would restart its idle time
	} else {
		seat.offer()
	}
	c.unsetUser(seat.call)
	seat.conn = nil
	return seat.call.Cause()
}

// DropStale closes a connection that failed its check, so that the call can
// acquire another. It fails if the call has ended, which may be why the check did.
func (seat *Seat) DropStale() error {
	if !seat.call.Drop(reasonStale) {
		return seat.call.Cause()
	}
	seat.conn = nil
	return nil
}

func fromPool(err error) error {
	switch err {
	case pool.ErrClosed:
		return httperr.ErrPoolClosed
	case pool.ErrOpeningExpired:
		return httperr.ErrOpeningExpired
	}
	return err
}

// Socket returns the connection, and what a GotConn hook is told of it.
func (seat *Seat) Socket() (*socket.Conn, httptrace.GotConnInfo) {
	return seat.conn.sock, httptrace.GotConnInfo{Reused: seat.lease.Reused, WasIdle: seat.lease.Reused, IdleTime: seat.lease.IdleFor}
}

// Reused reports whether the call took an idle connection.
func (seat *Seat) Reused() bool { return seat.conn != nil && seat.lease.Reused }

// MayNeedH2 reports whether this is the first request to a server that showed
// signs of speaking only HTTP/2.
func (seat *Seat) MayNeedH2() bool { return seat.first && seat.conn.link.MayNeedH2 }

// Describe is for telemetry.
func (seat *Seat) Describe() observe.Conn {
	return observe.Conn{Acquired: true, Reused: seat.lease.Reused, Peer: seat.conn.sock.Peer()}
}

// Receive adds what the connection knows to resp, and notes what resp says of the route.
func (seat *Seat) Receive(resp *http.Response) {
	resp.TLS, seat.lastUse = seat.conn.link.TLS, seat.To.ClosesUnannounced(resp)
}

// Unprocessed looks for proof that a request which met failure did not reach the
// server's application. It may wait for two round trips and a little more, and
// must come before the connection is closed.
func (seat *Seat) Unprocessed(failure httperr.ConnError) bool {
	link := &seat.conn.link
	if failure.Answered {
		return false
	}
	// TLS 1.3 lets a client send before the server has judged its certificate.
	if seat.first && link.CertAsked && link.TLS.Version == tls.VersionTLS13 && socket.IsCertificateAlert(failure.Err) {
		return true
	}
	if !link.Direct || !failure.HungUp() {
		return false
	}
	seat.call.Doom(failure)
	return seat.conn.sock.ClosedFirst(failure.Err, seat.call.Interrupted())
}
