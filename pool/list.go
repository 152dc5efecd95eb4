package pool

// index is a slot's position in its table. Position 0 is unused, and means none.
type index int32

// scope is the reach of a list. A slot is in at most one list of each scope.
type scope uint8

const (
	poolScope scope = iota
	originScope
	keyScope // the idle slots of a key, or its abandoned openings
	partitionScope
	abandonedInPool
	abandonedInOrigin
	abandonedInPartition
	scopes
)

type link struct{ older, newer index }

// list is a queue threaded through the slots, so that it allocates nothing.
type list struct {
	oldest, newest index
	len            int32
}

func (t *table[K, R]) push(l *list, in scope, i index) {
	t.slots[i].links[in] = link{older: l.newest}
	if l.newest == 0 {
		l.oldest = i
	} else {
		t.slots[l.newest].links[in].newer = i
	}
	l.newest = i
	l.len++
}

func (t *table[K, R]) unlink(l *list, in scope, i index) {
	at := t.slots[i].links[in]
	if at.older == 0 {
		l.oldest = at.newer
	} else {
		t.slots[at.older].links[in].newer = at.newer
	}
	if at.newer == 0 {
		l.newest = at.older
	} else {
		t.slots[at.newer].links[in].older = at.older
	}
	l.len--
}
