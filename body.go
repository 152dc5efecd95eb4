package silkpool

import (
	"io"
	"maps"
	"net/http"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/silkpool/silkpool/drain"
	"github.com/silkpool/silkpool/h1"
	"github.com/silkpool/silkpool/internal/drainlink"
	"github.com/silkpool/silkpool/internal/httperr"
	"github.com/silkpool/silkpool/internal/scratch"
	"github.com/silkpool/silkpool/pool"
)

// closeDrainBytes is the cap of Config.DrainOnClose.
const closeDrainBytes = 64 << 10

// body is a Response.Body, either copied out of its connection or streamed from
// it. It is never recycled, so a late call cannot touch another exchange.
type body struct {
	resp    *http.Response
	stream  *stream // nil if copied out
	closed  atomic.Bool
	payload atomic.Int64 // bytes read, before decoding

	// mu is held during a Read. Close never waits for it.
	mu       sync.Mutex
	copied   string      // what is left of a copied-out body
	trailer  http.Header // of a copied-out body, kept back until its EOF
	wireErr  error       // sticks; io.EOF at the end of the framing
	gunzip   *gunzip     // nil unless the body is decoded
	draining *draining
	reusable bool
}

// stream is the hold of a streamed body on its exchange.
type stream struct {
	*exchange
	reclaim runtime.Cleanup
	done    bool // guarded by body.mu
}

// copyOut takes a body that has arrived whole, and gives the connection back.
func (b *body) copyOut(x *exchange, resp *http.Response) *body {
	b.resp, b.gunzip = resp, gunzipIfOffered(x, resp)
	b.copied, b.trailer = x.in.Take(), x.in.Trailer()
	b.reusable = x.complete()
	return b
}

// streamBody returns a body that holds the connection until it ends or is
// closed, or failing that until it is collected.
func streamBody(x *exchange, resp *http.Response) *body {
	x.share()
	b := &body{resp: resp, gunzip: gunzipIfOffered(x, resp), stream: &stream{exchange: x}}
	b.stream.reclaim = runtime.AddCleanup(b, func(x *exchange) { x.abort(reasonLeaked, httperr.ErrReadOnClosedBody) }, x)
	return b
}

func (b *body) Read(p []byte) (int, error) {
	defer runtime.KeepAlive(b)
	b.mu.Lock()
	defer b.mu.Unlock()
	if session := drainlink.Claim(p, (*drainedBody)(b)); session != nil {
		b.beginDrain(session.MaxBytes)
	}
	switch {
	case b.draining != nil:
		return b.readDraining(p)
	case b.closed.Load():
		b.stream.interrupt() // that Close may not have freed the slot yet
		return 0, httperr.ErrReadOnClosedBody
	case b.gunzip != nil:
		return b.readDecoded(p)
	}
	return b.readWire(p)
}

// readWire reads the payload as it was sent, and ends the exchange with it.
func (b *body) readWire(p []byte) (n int, err error) {
	switch {
	case b.wireErr != nil:
	case b.stream == nil:
		n = copy(p, b.copied)
		if b.copied = b.copied[n:]; b.copied == "" {
			b.reachEnd(b.trailer)
		}
	default:
		if n, err = b.stream.in.Read(p); err == io.EOF {
			b.reachEnd(b.stream.in.Trailer())
		} else if err != nil {
			b.fail(reasonError, err)
		}
	}
	b.payload.Add(int64(n))
	return n, b.wireErr
}

func (b *body) reachEnd(trailer http.Header) {
	b.wireErr = io.EOF
	if b.resp.Trailer == nil && trailer != nil {
		b.resp.Trailer = trailer
	} else {
		maps.Copy(b.resp.Trailer, trailer)
	}
	// A drain keeps the connection until the decoder has verified what it carried.
	if b.draining == nil || !b.gunzip.running() {
		b.complete()
	}
}

// complete ends the exchange, if it has not ended, after the last of the framing.
func (b *body) complete() {
	if s := b.stream; s.holds() {
		s.letGo()
		b.reusable = s.complete()
	}
}

// fail ends the exchange, and makes the best account of err the body's error.
func (b *body) fail(why pool.Reason, err error) {
	if err == h1.ErrLimit || err == drain.ErrCapReached {
		why, err = reasonDrainCap, drain.ErrCapReached
	}
	if s := b.stream; s.holds() {
		s.letGo()
		s.abort(why, err)
		s.in.Release()
		if why == reasonError && (!b.closed.Load() || s.abortCause() != httperr.ErrReadOnClosedBody) {
			err = s.explain(err)
		}
	}
	b.wireErr = err
}

// Close frees the slot. It saves the connection if the rest of the body has
// already arrived, and reads from the network only under Config.DrainOnClose.
func (b *body) Close() error {
	defer runtime.KeepAlive(b)
	b.closed.Store(true)
	if !b.mu.TryLock() {
		b.stream.interrupt()
		return nil
	}
	defer b.mu.Unlock()
	b.gunzip.release(httperr.ErrReadOnClosedBody)
	if !b.stream.holds() {
		return nil
	}
	s := b.stream
	switch wait := s.t.cfg.DrainOnClose; {
	case s.in.Whole():
		s.skipRest()
	case wait > 0 && s.in.Verdict(true) == h1.ResponseUnfinished:
		defer time.AfterFunc(wait, func() { s.abort(reasonTimeout, httperr.ErrReadOnClosedBody) }).Stop()
		s.in.Limit(closeDrainBytes)
		s.skipRest()
	}
	if s.in.Ended() {
		b.complete()
	} else {
		b.fail(pool.Reason(h1.ResponseUnfinished), httperr.ErrReadOnClosedBody)
	}
	return nil
}

// holds reports whether the body has yet to end its exchange.
func (s *stream) holds() bool { return s != nil && !s.done }

// interrupt ends the exchange of a body that is closed during a Read.
func (s *stream) interrupt() {
	if s != nil {
		s.abort(pool.Reason(h1.ResponseUnfinished), httperr.ErrReadOnClosedBody)
	}
}

func (s *stream) letGo() {
	s.done = true
	s.reclaim.Stop()
}

func (s *stream) skipRest() {
	buf := scratch.Get()
	defer scratch.Put(buf)
	for {
		if _, err := s.in.Read(buf[:]); err != nil {
			return
		}
	}
}
