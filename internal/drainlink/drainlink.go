// Package drainlink lets package drain and the Transport's bodies find each
// other through any wrappers between them. A drain reads into a registered
// buffer, and a body that is handed that buffer knows that it is being drained.
package drainlink

import (
	"sync"
	"sync/atomic"

	"github.com/silkpool/silkpool/internal/scratch"
)

// Body is the side of a drain that knows the wire.
type Body interface {
	// Interrupt ends the exchange, and a blocked Read with it.
	Interrupt(cause error)
	// Drained ends the drain, and returns the wire bytes that it read and the
	// reuse verdict.
	Drained() (wireBytes int64, reusable bool)
}

// Session is one running drain.
type Session struct {
	MaxBytes int64
	Buf      *scratch.Buffer
	body     atomic.Pointer[Body]
}

var (
	running  atomic.Int64
	sessions sync.Map // the address of Session.Buf to its *Session
)

// Begin registers a session. The caller must End it.
func Begin(maxBytes int64) *Session {
	s := &Session{MaxBytes: maxBytes, Buf: scratch.Get()}
	sessions.Store(&s.Buf[0], s)
	running.Add(1)
	return s
}

// End withdraws the session. Its buffer is left to the collector if no body
// claimed it, since an unknown reader may still be writing there.
func (s *Session) End() {
	running.Add(-1)
	sessions.Delete(&s.Buf[0])
	if s.Body() != nil {
		scratch.Put(s.Buf)
	}
}

// Body returns the body that claimed the session, if one has.
func (s *Session) Body() Body {
	if b := s.body.Load(); b != nil {
		return *b
	}
	return nil
}

// Claim returns the unclaimed session that reads into p, now b's, or nil. While
// no drain is running it costs one atomic load.
func Claim(p []byte, b Body) *Session {
	if running.Load() == 0 || len(p) == 0 {
		return nil
	}
	found, ok := sessions.Load(&p[0])
	if !ok {
		return nil
	}
	if s := found.(*Session); s.body.CompareAndSwap(nil, new(b)) {
		return s
	}
	return nil
}
