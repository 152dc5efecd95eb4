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
	first  [1]string // the value of the first field set, which is mostly the only one
}

func (c *carrier) Get(key string) string { return c.header.Get(key) }

func (c *carrier) Keys() []string { return slices.Collect(maps.Keys(c.header)) }

func (c *carrier) Set(key, value string) {
	if c.header == nil {
		return // the Transport must still refuse this request
	}
	if c.copied {
		c.header[canonical(key)] = []string{value}
		return
	}
	// Set replaces a field's values, so they need no copy.
	c.header, c.copied = maps.Clone(c.header), true
	c.first[0] = value
	c.header[canonical(key)] = c.first[:]
}

// canonical spares the W3C fields, which are set in lower case, an allocation.
func canonical(key string) string {
	switch key {
	case "traceparent":
		return "Traceparent"
	case "tracestate":
		return "Tracestate"
	case "baggage":
		return "Baggage"
	}
	return http.CanonicalHeaderKey(key)
}
