// Package conns keeps a Transport's connections in a pool. It acquires and opens
// them, makes the one decision on their reuse, and learns how long they may idle.
package conns

import (
	"cmp"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/silkpool/silkpool/internal/call"
	"github.com/silkpool/silkpool/internal/dial"
	"github.com/silkpool/silkpool/pool"
)

// Options are the like-named fields of a valid silkpool.Config, with their defaults.
type Options struct {
	MaxTotal, MaxPerOrigin, MaxPerPartition, MaxIdle, MaxRequestsPerConn int
	IdleConnTimeout, MaxConnLifetime, OpenTimeout                        time.Duration
	FinishOpenings, TrackCallers                                         bool
	Origins                                                              map[dial.Origin]Terms
	Logger                                                               *slog.Logger

	Router *dial.Router
	Refuse func(dial.Key, pool.FullError[dial.Key]) error
}

// Terms are an origin's limits. In Options, zero means the Transport's own.
type Terms struct {
	MaxPerOrigin    int
	IdleConnTimeout time.Duration
}

// Set is the connections of one Transport. It is safe for concurrent use, and
// holds no channel between calls: one would tie it to a testing/synctest bubble.
type Set struct {
	opts    Options
	pool    *pool.Pool[dial.Key, *conn]
	lessons lessons
	news    news
	// lateLeaks counts the dropped bodies whose slots had been freed for another reason.
	lateLeaks atomic.Uint64
	aborted   atomic.Bool

	mu          sync.Mutex
	opening     map[*call.Call]struct{}
	maintainers map[chan struct{}]struct{} // closed by Close
}

// New returns an empty Set.
func New(opts Options) *Set {
	s := &Set{opts: opts, opening: map[*call.Call]struct{}{}, maintainers: map[chan struct{}]struct{}{}}
	cfg := pool.Config[dial.Key, *conn]{
		MaxTotal: opts.MaxTotal, MaxPerOrigin: opts.MaxPerOrigin, MaxPerPartition: opts.MaxPerPartition, MaxIdle: opts.MaxIdle,
		OpenTimeout: opts.OpenTimeout,
		Origin:      func(k dial.Key) dial.Key { return dial.Key{Origin: k.Origin} },
		Partition:   func(k dial.Key) string { return k.Partition },
		Close:       s.closeConn,
		Refuse:      opts.Refuse,
	}
	if len(opts.Origins) > 0 {
		cfg.OriginLimit = func(k dial.Key) int { return opts.Origins[k.Origin].MaxPerOrigin }
	}
	if opts.FinishOpenings {
		cfg.Adopt = s.beginIdle
	}
	if opts.TrackCallers {
		inflight()
	}
	s.pool, _ = pool.New(cfg) // it accepts whatever silkpool.Config.Validate does
	return s
}

// TermsOf returns the limits now in force for an origin.
func (s *Set) TermsOf(o dial.Origin) Terms {
	var own Terms
	if len(s.opts.Origins) > 0 {
		own = s.opts.Origins[o]
	}
	return Terms{
		MaxPerOrigin:    cmp.Or(own.MaxPerOrigin, s.opts.MaxPerOrigin),
		IdleConnTimeout: min(cmp.Or(own.IdleConnTimeout, s.opts.IdleConnTimeout), s.lessons.limit(o)),
	}
}

// Counts is the pool's.
func (s *Set) Counts() pool.Counts { return s.pool.Counts() }

// Stats returns the pool's snapshot, and the number of leaked bodies.
func (s *Set) Stats() (_ pool.Stats[dial.Key], leaked uint64) {
	late, stats := s.lateLeaks.Load(), s.pool.Stats()
	return stats, late + stats.Totals.Closed[pool.Reason(call.Leaked)]
}

// OldestUnread reports whether the oldest slot under a limit of key's is held
// by a response that nobody is reading.
func (s *Set) OldestUnread(key dial.Key, limit pool.Limit) (unread bool) {
	if c, ok := s.pool.Oldest(key, limit); ok {
		c.withUser(func(user *call.Call) { unread = user.Unread.Load() })
	}
	return unread
}

// Collect closes the idle connections that have expired, and returns how many.
func (s *Set) Collect() int {
	defer s.news.tell()
	return s.pool.Collect()
}

// Flush closes the idle connections, and those in use as they return.
func (s *Set) Flush() {
	defer s.news.tell()
	s.pool.Flush()
}
