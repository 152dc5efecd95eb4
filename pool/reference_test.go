package pool

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// reference is the pool's rules at their plainest: one slice, searched each time.
type reference struct {
	cfg     testConfig
	clock   *clock
	entries []*entry // in order of their last checkout or return
	events  int
	closed  bool
	totals  Totals
	log     []string
}

type entry struct {
	key, name string
	state     state
	event     int
	since     time.Duration
	expires   clock
	flushed   bool
	abandoned int        // the event at which its caller left, or 0 while it has a caller
	outcome   chan error // ends its opening; nil unless that was abandoned
}

func (m *reference) where(match func(*entry) bool) (found []*entry) {
	for _, e := range m.entries {
		if match(e) {
			found = append(found, e)
		}
	}
	return found
}

func (m *reference) idle() []*entry { return m.where(func(e *entry) bool { return e.state == idle }) }

func (m *reference) idleOf(key string) []*entry {
	return m.where(func(e *entry) bool { return e.state == idle && e.key == key })
}

func (m *reference) ofOrigin(origin string) []*entry {
	return m.where(func(e *entry) bool { return originOf(e.key) == origin })
}

func (m *reference) move(e *entry, to state) {
	m.events++
	e.state, e.event, e.since = to, m.events, m.clock.mono
	m.entries = append(m.where(func(other *entry) bool { return other != e }), e)
	m.totals.Peak = max(m.totals.Peak, len(m.entries)-len(m.idle()))
}

func (m *reference) detach(e *entry, why Reason) {
	if e.state != opening {
		m.totals.Closed[why]++
	} else if e.outcome != nil && why != Failed {
		m.totals.OpenFailed++ // it was taken over, and then not waited for
	}
	m.entries = m.where(func(other *entry) bool { return other != e })
}

func (m *reference) discard(why Reason, entries ...*entry) int {
	for _, e := range entries {
		m.detach(e, why)
		if e.state != opening {
			m.log = append(m.log, e.name+" "+string(why))
		}
	}
	return len(entries)
}

// collect goes by deadline, on the monotonic clock and then on the wall clock.
func (m *reference) collect(most int) (n int) {
	for _, on := range []func(clock) time.Duration{
		func(c clock) time.Duration { return c.mono },
		func(c clock) time.Duration { return c.wall },
	} {
		due := m.where(func(e *entry) bool { return e.state == idle && on(*m.clock) >= on(e.expires) })
		slices.SortFunc(due, func(a, b *entry) int { return cmp.Compare(on(a.expires), on(b.expires)) })
		n += m.discard(Expired, due[:min(len(due), most-n)]...)
	}
	return n
}

func (m *reference) checkout(key string) (e *entry, idleFor time.Duration, err error) {
	if m.closed {
		return nil, 0, ErrClosed
	}
	m.collect(15)
	own := m.idleOf(key)
	if len(own) == 0 {
		e, err = m.newSlot(key)
		return e, 0, err
	}
	toCancel, err := m.underPartition(key)
	if err != nil {
		return nil, 0, err
	}
	m.cancel(toCancel)
	e = own[len(own)-1]
	if m.clock.mono >= e.expires.mono || m.clock.wall >= e.expires.wall {
		m.discard(Expired, e)
		return m.add(key), 0, nil
	}
	idleFor = m.clock.mono - e.since
	m.totals.Reused++
	m.move(e, leased)
	return e, idleFor, nil
}

func (m *reference) reserve(key string, wantIdle int) (*entry, error) {
	if m.closed {
		return nil, ErrClosed
	}
	m.collect(MaxSlots)
	switch have := len(m.idleOf(key)); {
	case have >= wantIdle:
		return nil, nil
	case have >= m.cfg.MaxIdle && have < m.limitOf(key):
		return nil, m.refusal(LimitIdle, m.cfg.MaxIdle, m.entries)
	}
	return m.newSlot(key)
}

func (m *reference) limitOf(key string) int {
	return cmp.Or(m.cfg.OriginLimit(originOf(key)), m.cfg.MaxPerOrigin)
}

func (m *reference) busyIn(partition string) []*entry {
	return m.where(func(e *entry) bool {
		return partition != "" && partitionOf(e.key) == partition && e.state != idle
	})
}

// firstAbandoned returns the one of entries whose caller left first, or nil.
func firstAbandoned(entries []*entry) (first *entry) {
	for _, e := range entries {
		if e.abandoned > 0 && (first == nil || e.abandoned < first.abandoned) {
			first = e
		}
	}
	return first
}

// underPartition returns the abandoned opening to cancel so that key's partition has room, if any.
func (m *reference) underPartition(key string) (toCancel *entry, err error) {
	busy := m.busyIn(partitionOf(key))
	if m.cfg.MaxPerPartition == 0 || len(busy) < m.cfg.MaxPerPartition {
		return nil, nil
	}
	toCancel = firstAbandoned(busy)
	if toCancel == nil {
		m.totals.RefusedPerPartition++
		return nil, m.refusal(LimitPerPartition, m.cfg.MaxPerPartition, busy)
	}
	return toCancel, nil
}

func (m *reference) newSlot(key string) (*entry, error) {
	own := firstAbandoned(m.where(func(e *entry) bool { return e.key == key }))
	toCancel, err := m.underPartition(key)
	if err != nil {
		return nil, err
	} else if toCancel != nil && own != nil {
		return m.takeOver(own), nil
	}
	inScope, limit, bound, refusals := m.ofOrigin(originOf(key)), LimitPerOrigin, m.limitOf(key), &m.totals.RefusedPerOrigin
	if len(inScope) < bound {
		inScope, limit, bound, refusals = m.entries, LimitTotal, m.cfg.MaxTotal, &m.totals.RefusedTotal
	}
	toEvict := slices.IndexFunc(inScope, func(e *entry) bool { return e.state == idle && e.key != key })
	switch abandoned := firstAbandoned(inScope); {
	case len(inScope) < bound || slices.Contains(inScope, toCancel):
	case toEvict >= 0:
		m.discard(Evicted, inScope[toEvict])
	case own != nil:
		return m.takeOver(own), nil
	case abandoned != nil:
		m.cancel(abandoned)
	default:
		*refusals++
		return nil, m.refusal(limit, bound, inScope)
	}
	m.cancel(toCancel)
	return m.add(key), nil
}

func (m *reference) add(key string) *entry {
	e := &entry{key: key}
	m.move(e, opening)
	return e
}

func (m *reference) takeOver(e *entry) *entry {
	m.events++
	e.abandoned, e.event = 0, m.events
	return e
}

// cancel ends the openings, of which some may be nil.
func (m *reference) cancel(openings ...*entry) {
	for _, e := range openings {
		if e != nil {
			m.totals.OpenFailed++
			m.detach(e, Failed)
		}
	}
}

func (m *reference) abandoned() []*entry {
	return m.where(func(e *entry) bool { return e.abandoned > 0 })
}

func (m *reference) abandon(e *entry) {
	if m.cfg.Adopt == nil || m.closed || e.flushed || m.cfg.MaxIdle == 0 {
		m.cancel(e)
		return
	}
	m.events++
	e.abandoned = m.events
}

func (m *reference) adopt(e *entry, name string, err error, d time.Duration) {
	e.abandoned = 0
	switch {
	case m.open(e, name, err) != nil:
	case d == 0:
		m.discard(Expired, e)
	default:
		m.release(e, d)
	}
}

func (m *reference) refusal(limit Limit, bound int, scope []*entry) error {
	u := m.summarize(scope)
	return &FullError[string]{Limit: limit, Max: bound, Opening: u.Opening, Leased: u.Leased, OldestOrigin: u.Origin, OldestAge: u.OldestAge}
}

// summarize counts entries, and names the origin of the oldest that is in use.
func (m *reference) summarize(entries []*entry) (s OriginStats[string]) {
	count := map[state]int{}
	for _, e := range entries {
		count[e.state]++
		if e.state != idle && s.Origin == "" {
			s.Origin, s.OldestAge = originOf(e.key), m.clock.mono-e.since
		}
	}
	s.Opening, s.Leased, s.Idle = count[opening], count[leased], count[idle]
	return s
}

func (m *reference) open(e *entry, name string, err error) error {
	if e.state != opening {
		return errNotReserved
	}
	if err == nil {
		m.totals.Opened++
		if !m.closed {
			e.state, e.name = leased, name
			return nil
		}
		m.discard(OpenedLate, &entry{name: name})
		err = ErrClosed
	}
	m.totals.OpenFailed++
	m.detach(e, Failed)
	return err
}

func (m *reference) deadline(d time.Duration) clock {
	at := *m.clock
	at.advance(min(d, cmp.Or(m.cfg.IdleTimeout, d)))
	return at
}

func (m *reference) release(e *entry, d time.Duration) (why Reason) {
	switch {
	case e.state == opening:
		why = Failed
		if e.outcome != nil {
			m.totals.OpenFailed++
		}
	case m.closed:
		why = PoolClosed
	case e.flushed:
		why = Pruned
	case m.cfg.MaxIdle == 0:
		why = IdleLimit
	default:
		e.expires = m.deadline(d)
		m.move(e, idle)
		m.prune(IdleLimit, m.cfg.MaxIdle)
		return ""
	}
	m.discard(why, e)
	return why
}

func (m *reference) prune(why Reason, keep int) int {
	idle := m.idle()
	return m.discard(why, idle[:max(len(idle)-keep, 0)]...)
}

func (m *reference) purgeOlder(than *entry, why Reason) {
	m.discard(why, m.where(func(e *entry) bool { return e.state == idle && e.key == than.key && e.event < than.event })...)
}

func (m *reference) flush() {
	m.cancel(m.abandoned()...)
	m.prune(Pruned, 0)
	for _, e := range m.entries {
		e.flushed = true
	}
}

func (m *reference) stats() Stats[string] {
	all := m.summarize(m.entries)
	stats := Stats[string]{Counts: Counts{all.Opening, all.Leased, all.Idle, len(m.entries), m.closed}, Totals: m.totals, Origins: []OriginStats[string]{}}
	origins := map[string]bool{}
	for _, e := range m.entries {
		origins[originOf(e.key)] = true
		stats.FullestPartition = max(stats.FullestPartition, len(m.busyIn(partitionOf(e.key))))
	}
	for _, origin := range slices.Sorted(maps.Keys(origins)) {
		s := m.summarize(m.ofOrigin(origin))
		s.Origin = origin
		stats.Origins = append(stats.Origins, s)
	}
	return stats
}

func (m *reference) leased() (names []string) {
	for _, e := range m.where(func(e *entry) bool { return e.state == leased }) {
		names = append(names, e.name)
	}
	return names
}

func (m *reference) shortenIdle(key string, d time.Duration) {
	for _, e := range m.ofOrigin(originOf(key)) {
		at := *m.clock
		at.advance(d - (m.clock.mono - e.since))
		e.expires = clock{min(e.expires.mono, at.mono), min(e.expires.wall, at.wall)}
	}
}

func (m *reference) oldest(key string, limit Limit) (name string, ok bool) {
	scope := map[Limit][]*entry{LimitTotal: m.entries, LimitPerOrigin: m.ofOrigin(originOf(key)), LimitPerPartition: m.busyIn(partitionOf(key))}[limit]
	if i := slices.IndexFunc(scope, func(e *entry) bool { return e.state != idle }); i >= 0 {
		return scope[i].name, scope[i].state == leased
	}
	return "", false
}
