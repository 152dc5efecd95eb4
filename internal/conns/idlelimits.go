package conns

import (
	"container/list"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/silkpool/silkpool/internal/dial"
)

const (
	// minIdleNoted is the least idle time that a close is blamed on.
	minIdleNoted = 50 * time.Millisecond
	// notesNeeded keeps a handler's panic or a reload, which look like an idle
	// close, from turning keep-alive off.
	notesNeeded     = 3
	idleLimitLife   = 10 * time.Minute
	maxOriginsNoted = 1024
)

// idleLimits learns how long each origin keeps an idle connection, from the
// connections that it closes under a request. The zero value has learned nothing.
type idleLimits struct {
	anyNoted, anyLimit atomic.Bool // save taking mu on the usual path

	mu         sync.Mutex
	byOrigin   map[dial.Origin]*list.Element
	byAge      list.List // of *originNotes, in order of lastClose
	lastExpiry time.Time // of all limits
}

type originNotes struct {
	origin    dial.Origin
	idleTimes []time.Duration // after which it closed a connection; the shortest first
	lastClose time.Time
	limit     time.Duration
	expiry    time.Time // of limit
}

// noteClose follows a close under a request, of a connection that had been idle for
// idleFor. It returns the origin's limit if it has learned one.
func (l *idleLimits) noteClose(o dial.Origin, opened time.Time, idleFor time.Duration) (limit time.Duration, learned bool) {
	if idleFor < minIdleNoted {
		return 0, false
	}
	now := time.Now()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byOrigin[o] == nil {
		l.add(o)
	}
	n := l.notesOf(o)
	if opened.Before(n.lastClose) { // one reload may have closed both
		return 0, false
	}
	l.byAge.MoveToBack(l.byOrigin[o])
	n.lastClose = now
	n.idleTimes = append(n.idleTimes, idleFor)
	slices.Sort(n.idleTimes)
	if len(n.idleTimes) < notesNeeded {
		return 0, false
	}
	n.idleTimes = n.idleTimes[:notesNeeded]
	longest := n.idleTimes[notesNeeded-1]
	n.limit = min(longest-longest/4, n.limitAt(now))
	n.expiry = now.Add(idleLimitLife)
	l.lastExpiry = n.expiry
	l.anyLimit.Store(true)
	return n.limit, true
}

func (l *idleLimits) add(o dial.Origin) {
	if l.byOrigin == nil {
		l.byOrigin = map[dial.Origin]*list.Element{}
		l.anyNoted.Store(true)
	}
	if l.byAge.Len() == maxOriginsNoted {
		delete(l.byOrigin, l.byAge.Remove(l.byAge.Front()).(*originNotes).origin)
	}
	// These are slices of a whole URL, which is not ours to keep.
	o.Host, o.Port = strings.Clone(o.Host), strings.Clone(o.Port)
	l.byOrigin[o] = l.byAge.PushBack(&originNotes{origin: o})
}

// noteResponse follows a response on a connection that had been idle for idleFor.
// No close after that much idle time, or less, can have been for idleness.
func (l *idleLimits) noteResponse(o dial.Origin, idleFor time.Duration) {
	if idleFor < minIdleNoted || !l.anyNoted.Load() {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if n := l.notesOf(o); n != nil {
		n.idleTimes = slices.DeleteFunc(n.idleTimes, func(noted time.Duration) bool { return noted <= idleFor })
	}
}

// limit returns the origin's learned limit, or unlimited.
func (l *idleLimits) limit(o dial.Origin) time.Duration {
	if !l.anyLimit.Load() {
		return unlimited
	}
	now := time.Now()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.anyLimit.Store(now.Before(l.lastExpiry))
	return l.notesOf(o).limitAt(now)
}

func (l *idleLimits) notesOf(o dial.Origin) *originNotes {
	if found := l.byOrigin[o]; found != nil {
		return found.Value.(*originNotes)
	}
	return nil
}

func (n *originNotes) limitAt(now time.Time) time.Duration {
	if n == nil || !now.Before(n.expiry) {
		return unlimited
	}
	return n.limit
}
