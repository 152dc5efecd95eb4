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
	first  [1]string // saves an allocation for the first field set, usually the only one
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
	// A shallow copy is enough, since Set replaces all of a field's values.
	c.header, c.copied = maps.Clone(c.header), true
	c.first[0] = value
	c.header[canonical(key)] = c.first[:]
}

// canonical is http.CanonicalHeaderKey, without its allocation for the W3C fields.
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
