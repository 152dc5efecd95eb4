// Package proxy reaches an origin through an HTTP, HTTPS or SOCKS5 proxy.
//
// If you use silkpool.Transport, you need only [FromEnvironment] and
// [ConnectError]. The Transport uses [Route] to talk to a proxy, and you can use
// it on a connection that you have dialled yourself.
package proxy

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"

	"github.com/silkpool/silkpool/internal/syntax"
)

// Route describes how to reach an origin through one proxy, with one set of
// credentials. The zero Route is direct: it uses no proxy. A Route never changes.
// Printing it does not show the credentials.
type Route struct {
	url  *url.URL
	kind kind
	addr string
}

type kind uint8

const (
	direct kind = iota
	forward
	tunnel
	socks
)

// NewRoute returns the route through proxyURL. If proxyURL is nil, the route is
// direct. Set secureOrigin for an https origin: an HTTP proxy is then asked for a
// tunnel with CONNECT. For an http origin, the proxy forwards each request.
func NewRoute(proxyURL *url.URL, secureOrigin bool) (Route, error) {
	if proxyURL == nil {
		return Route{}, nil
	}
	// Checked first: in "user:password@host", url.Parse takes the user for a scheme.
	if proxyURL.Host == "" {
		return Route{}, errors.New("proxy: no host in the proxy URL, want scheme://host:port")
	}
	// In "http://user:4711#rest@host", url.Parse takes part of the credentials for the
	// host, which a dial error would then show.
	if strings.Contains(proxyURL.Path+proxyURL.RawQuery+proxyURL.Fragment, "@") {
		return Route{}, errors.New(`proxy: "@" after the host in the proxy URL, want "/", "?" and "#" in credentials percent-encoded`)
	}
	r := Route{url: cloneURL(proxyURL), kind: forward}
	if secureOrigin {
		r.kind = tunnel
	}
	var defaultPort string
	switch proxyURL.Scheme {
	case "http", "":
		defaultPort = "80"
	case "https":
		defaultPort = "443"
	case "socks5", "socks5h":
		defaultPort, r.kind = "1080", socks
	default:
		return Route{}, fmt.Errorf("proxy: unsupported protocol scheme %q, want http, https, socks5 or socks5h", proxyURL.Scheme)
	}
	r.addr = net.JoinHostPort(syntax.ASCIIHost(proxyURL.Hostname()), cmp.Or(proxyURL.Port(), defaultPort))
	return r, nil
}

func cloneURL(u *url.URL) *url.URL {
	clone := *u
	if u.User != nil {
		clone.User = new(*u.User)
	}
	return &clone
}

// Addr returns the proxy's host and port, or "" for a direct route.
func (r Route) Addr() string { return r.addr }

// Secure reports whether the connection to the proxy itself uses TLS.
func (r Route) Secure() bool { return r.kind != direct && r.url.Scheme == "https" }

// Forwards reports whether requests are sent to the proxy itself, with the whole
// URL in the request line. If so, it also returns the value for their
// Proxy-Authorization header, which is empty if the proxy URL has no credentials.
func (r Route) Forwards() (authorization string, ok bool) {
	if r.kind != forward {
		return "", false
	}
	return r.basicAuth(), true
}

// Key identifies the route. Two routes to the same origin may share connections
// if their keys are equal. The key contains the credentials, so do not log it.
func (r Route) Key() string {
	if r.kind == direct {
		return ""
	}
	return r.url.String()
}

// String returns the kind of route and the proxy's address.
func (r Route) String() string {
	return [...]string{"direct", "forward by ", "tunnel by ", "SOCKS5 by "}[r.kind] + r.addr
}

func (r Route) basicAuth() string {
	user := r.url.User
	if user == nil {
		return ""
	}
	password, _ := user.Password()
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password))
}
