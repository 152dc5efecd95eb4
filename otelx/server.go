package otelx

import (
	"net/http"
	"net/url"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.37.0"
	"golang.org/x/net/http/httpguts"

	"github.com/silkpool/silkpool/internal/dial"
	"github.com/silkpool/silkpool/internal/observe"
)

// server is whom a request addresses. The conventions take that from the Host
// field, so it may differ from the origin under which the pool counts the request.
type server struct {
	origin observe.Origin // zero if the Transport would refuse the URL
	host   string         // as the request spells it
}

func serverOf(req *http.Request) server {
	if req.URL == nil || req.URL.Scheme != "http" && req.URL.Scheme != "https" {
		return server{}
	}
	u := url.URL{Scheme: req.URL.Scheme, Host: authorityOf(req)}
	return server{origin: dial.OriginOf(&u), host: u.Hostname()}
}

// appendTo adds the attributes of a span.
func (s server) appendTo(attrs []attribute.KeyValue) []attribute.KeyValue {
	if s.origin.Host == "" {
		return attrs
	}
	// The host is a slice of a whole URL, which the span must not keep in memory.
	return append(attrs, semconv.ServerAddress(exportable(strings.Clone(s.host))), semconv.ServerPort(portOf(s.origin)))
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
