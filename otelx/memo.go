package otelx

import (
	"maps"
	"slices"
	"sync"
)

// memo makes one value for each key and keeps it, so its keys must be bounded.
// The zero memo is empty, and safe for concurrent use.
type memo[K comparable, V any] struct {
	mu     sync.RWMutex
	values map[K]V
}

func (m *memo[K, V]) get(key K, build func() V) V {
	m.mu.RLock()
	value, known := m.values[key]
	m.mu.RUnlock()
	if known {
		return value
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.values == nil {
		m.values = map[K]V{}
	}
	if _, known := m.values[key]; !known {
		m.values[key] = build()
	}
	return m.values[key]
}

func (m *memo[K, V]) all() []V {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return slices.Collect(maps.Values(m.values))
}
