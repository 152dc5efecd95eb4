package otelx

import (
	"maps"
	"slices"
	"sync"
)

// cache builds one value for each key and keeps it. It is safe for concurrent use.
// The zero cache has no limit, so its keys must be bounded.
type cache[K comparable, V any] struct {
	limit int // once it holds this many, further values are built at each use

	mu     sync.RWMutex
	values map[K]V
}

func (c *cache[K, V]) get(key K, build func() V) V {
	c.mu.RLock()
	value, known := c.values[key]
	full := c.limit > 0 && len(c.values) >= c.limit
	c.mu.RUnlock()
	if known {
		return value
	}
	if full {
		return build()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.values == nil {
		c.values = map[K]V{}
	}
	if _, known := c.values[key]; !known {
		c.values[key] = build()
	}
	return c.values[key]
}

func (c *cache[K, V]) all() []V {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return slices.Collect(maps.Values(c.values))
}
