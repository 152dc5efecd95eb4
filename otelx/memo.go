package otelx

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
)

// memo makes one value for each key and keeps it. The zero memo is empty, safe for
// concurrent use and without a limit, so its keys must be bounded.
type memo[K comparable, V any] struct {
	limit int // once it holds this many, further values are made at each use
	full  atomic.Bool

	mu     sync.RWMutex
	values map[K]V
}

func (m *memo[K, V]) find(key K) (value V, known bool) {
	m.mu.RLock()
	value, known = m.values[key]
	m.mu.RUnlock()
	return value, known
}

func (m *memo[K, V]) get(key K, build func() V) V {
	if value, known := m.find(key); known {
		return value
	}
	if m.full.Load() {
		return build()
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.values == nil {
		m.values = map[K]V{}
	}
	if _, known := m.values[key]; !known {
		m.values[key] = build()
		m.full.Store(m.limit > 0 && len(m.values) >= m.limit)
	}
	return m.values[key]
}

func (m *memo[K, V]) all() []V {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return slices.Collect(maps.Values(m.values))
}
