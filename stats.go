package silkpool

import (
	"slices"
	"strings"
	"time"

	"github.com/silkpool/silkpool/pool"
)

// The reasons for closing a connection that neither pool nor h1 knows of.
const (
	reasonStale       pool.Reason = "stale"        // it failed the check before reuse
	reasonPurged      pool.Reason = "purged"       // a newer sibling turned out to be closed
	reasonMaxRequests pool.Reason = "max_requests" // Config.MaxRequestsPerConn
	reasonMaxLifetime pool.Reason = "max_lifetime" // Config.MaxConnLifetime
	reasonCanceled    pool.Reason = "canceled"
	reasonTimeout     pool.Reason = "timeout"
	reasonError       pool.Reason = "error" // of the network, the framing or the request body
	reasonDecoder     pool.Reason = "decoder_failed"
	reasonDrainCap    pool.Reason = "drain_cap"
	reasonLeaked      pool.Reason = "leaked"
	reasonAborted     pool.Reason = "aborted"
)

// Stats is one consistent snapshot of a Transport. Peak and the counters cover
// its whole life, and only rise.
type Stats struct {
	// The limits in force, defaults included.
	MaxTotal     int
	MaxPerOrigin int
	MaxIdle      int

	Counts pool.Counts
	// Peak is the most connections that were opening or leased at once.
	Peak int

	Opened     uint64 // connections opened
	OpenFailed uint64 // openings that failed, expired or were cancelled
	// Reused counts checkouts of an idle connection, among them those that then
	// found it dead and count under Closed["stale"].
	Reused           uint64
	RefusedTotal     uint64 // refusals by MaxTotal
	RefusedPerOrigin uint64 // refusals by MaxPerOrigin
	// Leaked counts response bodies that were dropped unclosed and reclaimed by
	// the garbage collector. Any at all is a bug in the program.
	Leaked uint64
	// Closed counts connections by why they left the pool. docs/operations.md
	// lists the reasons.
	Closed map[string]uint64

	// Origins describes each origin that holds a slot, in order of name.
	Origins []OriginStats
}

// OriginStats describes the connections to one origin, over all routes.
type OriginStats struct {
	Origin  string // as "https://example.com:443"
	Opening int
	Leased  int
	Idle    int
	// OldestAge is the longest that one of them has been opening or leased.
	OldestAge time.Duration
}

// Stats returns a snapshot. Its cost grows with the number of origins.
func (t *Transport) Stats() Stats {
	snapshot := t.ready().conns.Stats()
	totals := snapshot.Totals
	stats := Stats{
		MaxTotal: t.cfg.MaxTotal, MaxPerOrigin: t.cfg.MaxPerOrigin, MaxIdle: t.cfg.MaxIdle,
		Counts: snapshot.Counts, Peak: totals.Peak,
		Opened: totals.Opened, OpenFailed: totals.OpenFailed, Reused: totals.Reused,
		RefusedTotal: totals.RefusedTotal, RefusedPerOrigin: totals.RefusedPerOrigin,
		Leaked: totals.Closed[reasonLeaked],
		Closed: make(map[string]uint64, len(totals.Closed)),
	}
	for reason, count := range totals.Closed {
		stats.Closed[string(reason)] = count
	}
	for _, o := range snapshot.Origins {
		stats.Origins = append(stats.Origins, OriginStats{
			Origin: o.Origin.Origin.String(), Opening: o.Opening, Leased: o.Leased, Idle: o.Idle, OldestAge: o.OldestAge,
		})
	}
	slices.SortFunc(stats.Origins, func(a, b OriginStats) int { return strings.Compare(a.Origin, b.Origin) })
	return stats
}
