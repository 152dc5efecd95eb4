package otelx

import (
	"net/http"
	"net/url"

	"golang.org/x/net/http/httpguts"

	"github.com/silkpool/silkpool/internal/observe"
)

// server is whom a request addresses. The conventions take that from the Host
// field, so it may differ from the origin under which the pool counts the request.
type server struct {
	observe.Origin        // zero if the Transport would refuse the URL
	spelling       string // of the host, for spans
}

func serverOf(req *http.Request) server {
	u := req.URL
	if u == nil || u.Scheme != "http" && u.Scheme != "https" {
		return server{}
	}
	if req.Host != "" && req.Host != u.Host {
		// An invalid Host is never sent, and may hold anything.
		if host, err := httpguts.PunycodeHostPort(req.Host); err == nil && httpguts.ValidHostHeader(host) {
			u = &url.URL{Scheme: u.Scheme, Host: host}
		}
	}
	return server{observe.OriginOf(u), u.Hostname()}
}
