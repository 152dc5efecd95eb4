package otelx

import (
	"maps"
	"net/http"
	"slices"
)

// carrier is the header of an outgoing request, as a propagator sees it. The first
// Set copies it, since a RoundTripper must not change the caller's request.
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
		// A shallow copy is enough, since Set replaces all of a field's values.
		c.header, c.copied = maps.Clone(c.header), true
	}
	c.header.Set(key, value)
}
