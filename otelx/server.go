package otelx

import (
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.37.0"
	"golang.org/x/net/http/httpguts"

	"github.com/silkpool/silkpool/internal/dial"
	"github.com/silkpool/silkpool/internal/observe"
)

const (
	keptServers = 256
	// maxAuthority is the length of the longest name that DNS allows, with a port.
	maxAuthority = 255 + len(":65535")
)

// server is whom a request addresses. The conventions take that from the Host
// field, so it may differ from the origin under which the pool counts the request.
type server struct {
	origin    observe.Origin // zero if the Transport would refuse the URL
	spanAttrs []attribute.KeyValue
	label     atomic.Pointer[label] // set by the first request that is measured
}

// servers remembers what the requests to a server share, as parsing it again is dear.
type servers struct {
	http, https memo[string, *server]
}

func newServers() *servers {
	s := new(servers)
	s.http.limit, s.https.limit = keptServers, keptServers
	return s
}

func (s *servers) of(req *http.Request) *server {
	u, known := req.URL, &s.http
	switch {
	case u == nil, u.Scheme != "http" && u.Scheme != "https":
		return new(server)
	case u.Scheme == "https":
		known = &s.https
	}
	authority := authorityOf(req)
	if len(authority) > maxAuthority {
		return newServer(u.Scheme, authority)
	}
	if found, ok := known.find(authority); ok {
		return found
	}
	authority = strings.Clone(authority) // it is a slice of a whole URL, which is not ours to keep
	return known.get(authority, func() *server { return newServer(u.Scheme, authority) })
}

func authorityOf(req *http.Request) string {
	if req.Host != "" && req.Host != req.URL.Host {
		// An invalid Host is never sent, and may hold anything.
		if host, err := httpguts.PunycodeHostPort(req.Host); err == nil && httpguts.ValidHostHeader(host) {
			return host
		}
	}
	return req.URL.Host
}

func newServer(scheme, authority string) *server {
	u := &url.URL{Scheme: scheme, Host: authority}
	s := &server{origin: dial.OriginOf(u)}
	if s.origin.Host != "" {
		s.spanAttrs = []attribute.KeyValue{semconv.ServerAddress(exportable(u.Hostname())), semconv.ServerPort(portOf(s.origin))}
	}
	return s
}

func (s *server) labelIn(origins *origins) *label {
	known := s.label.Load()
	if known == nil {
		known = origins.label(s.origin)
		s.label.Store(known)
	}
	return known
}
