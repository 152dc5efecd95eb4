package dial

import (
	"net/netip"
	"slices"
	"sync"
	"time"
)

const (
	failureMemory = time.Minute // how long a failed address is tried last
	maxFailures   = 1024
)

// History remembers the addresses that failed lately, so that they are tried
// last. The zero History is ready, and it is safe for concurrent use.
type History struct {
	mu       sync.Mutex
	failedAt map[netip.AddrPort]time.Time
	latest   time.Time // of all failures
}

// NoteFailure records that addr has just failed. It ignores the zero address.
func (h *History) NoteFailure(addr netip.AddrPort) {
	if !addr.IsValid() {
		return
	}
	now := time.Now()
	h.mu.Lock()
	defer h.mu.Unlock()
	if !now.After(h.latest) { // keeps failures in order on a coarse clock
		now = h.latest.Add(time.Nanosecond)
	}
	if h.failedAt == nil {
		h.failedAt = make(map[netip.AddrPort]time.Time)
	}
	h.failedAt[addr], h.latest = now, now
	if len(h.failedAt) > maxFailures {
		h.forgetOldest()
	}
}

func (h *History) forgetOldest() {
	var oldest netip.AddrPort
	oldestAt := h.latest
	for addr, at := range h.failedAt {
		if at.Before(oldestAt) {
			oldest, oldestAt = addr, at
		}
	}
	delete(h.failedAt, oldest)
}

func (h *History) noteSuccess(addr netip.AddrPort) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.failedAt, addr)
}

// sort moves the addresses that failed lately to the end, the oldest failure first.
func (h *History) sort(addrs []netip.AddrPort) {
	cutoff := time.Now().Add(-failureMemory)
	h.mu.Lock()
	defer h.mu.Unlock()
	rank := func(addr netip.AddrPort) time.Time {
		if at := h.failedAt[addr]; at.After(cutoff) {
			return at
		}
		return cutoff
	}
	slices.SortStableFunc(addrs, func(a, b netip.AddrPort) int { return rank(a).Compare(rank(b)) })
}
