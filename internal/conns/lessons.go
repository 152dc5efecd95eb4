package conns

import (
	"container/list"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/silkpool/silkpool/internal/dial"
)

const (
	// minLessonIdle is the least idle time that a close is blamed on.
	minLessonIdle = 250 * time.Millisecond
	lessonLife    = 10 * time.Minute
	maxLessons    = 1024
)

// lessons are the idle limits that origins have shown by closing a connection
// under a request. The zero value has none.
type lessons struct {
	some atomic.Bool // spares the lock while there are none

	mu       sync.Mutex
	byOrigin map[dial.Origin]*list.Element
	byAge    list.List // of *lesson, the oldest in front
}

type lesson struct {
	origin dial.Origin
	limit  time.Duration
	latest time.Time
}

// learn returns the origin's limit after a close that followed this much idling.
func (l *lessons) learn(o dial.Origin, idleFor time.Duration) (limit time.Duration, learned bool) {
	if idleFor < minLessonIdle {
		return 0, false
	}
	// These are slices of a whole URL, which is not ours to keep.
	o.Host, o.Port = strings.Clone(o.Host), strings.Clone(o.Port)
	now := time.Now()
	l.mu.Lock()
	defer l.mu.Unlock()
	limit = min(idleFor-idleFor/4, l.current(o, now))
	if earlier := l.byOrigin[o]; earlier != nil {
		l.forget(earlier)
	} else if l.byAge.Len() == maxLessons {
		l.forget(l.byAge.Front())
	}
	if l.byOrigin == nil {
		l.byOrigin = map[dial.Origin]*list.Element{}
	}
	l.byOrigin[o] = l.byAge.PushBack(&lesson{o, limit, now})
	l.some.Store(true)
	return limit, true
}

// limit returns the origin's learned limit, or unlimited.
func (l *lessons) limit(o dial.Origin) time.Duration {
	if !l.some.Load() {
		return unlimited
	}
	now := time.Now()
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.current(o, now)
}

// current first forgets what is too old.
func (l *lessons) current(o dial.Origin, now time.Time) time.Duration {
	for l.byAge.Len() > 0 && now.Sub(l.byAge.Front().Value.(*lesson).latest) >= lessonLife {
		l.forget(l.byAge.Front())
	}
	if found := l.byOrigin[o]; found != nil {
		return found.Value.(*lesson).limit
	}
	return unlimited
}

func (l *lessons) forget(e *list.Element) {
	delete(l.byOrigin, l.byAge.Remove(e).(*lesson).origin)
	l.some.Store(l.byAge.Len() > 0)
}
