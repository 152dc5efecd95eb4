package otelx

import (
	"maps"
	"net/http"
	"slices"
)

// carrier is the header of an outgoing request, as a propagator sees it. It is
// the caller's own until something is set.
type carrier struct {
	header http.Header
	copied bool
}

func (c *carrier) Get(key string) string { return c.header.Get(key) }

func (c *carrier) Keys() []string { return slices.Collect(maps.Keys(c.header)) }

func (c *carrier) Set(key, value string) {
	if c.header == nil {
		return // the Transport must still refuse this request
	}
	if !c.copied {
		// Set replaces a field's values, so they need no copy.
		c.header, c.copied = maps.Clone(c.header), true
	}
	c.header.Set(key, value)
}
