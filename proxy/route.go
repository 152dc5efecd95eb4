// Package proxy reaches an origin through an HTTP, HTTPS or SOCKS5 proxy.
//
// Users of silkpool.Transport need only [FromEnvironment] and [ConnectError].
// [Route] is what the Transport itself builds on.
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

// Route is the way through one proxy, with one set of credentials. The zero
// Route is direct. A Route never changes, and prints without its credentials.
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

// NewRoute returns the route through proxyURL, which is direct if that is nil.
// An HTTP proxy forwards requests to a plain origin, and tunnels to a secure one.
func NewRoute(proxyURL *url.URL, secureOrigin bool) (Route, error) {
	if proxyURL == nil {
		return Route{}, nil
	}
	// Checked first: in "user:password@host", url.Parse takes the user for a scheme.
	if proxyURL.Host == "" {
		return Route{}, errors.New("proxy: no host in the proxy URL, want scheme://host:port")
	}
	// The host of "http://user:4711#rest@host" is half of a credential, and errors show hosts.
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

// Secure reports whether the proxy itself is spoken to over TLS.
func (r Route) Secure() bool { return r.kind != direct && r.url.Scheme == "https" }

// Forwards reports whether requests go to the proxy itself, in absolute form,
// and if so with what Proxy-Authorization.
func (r Route) Forwards() (authorization string, ok bool) {
	if r.kind != forward {
		return "", false
	}
	return r.basicAuth(), true
}

// Key is equal for two routes to one origin only if they may share connections.
// It holds the credentials, so it must not be shown.
func (r Route) Key() string {
	if r.kind == direct {
		return ""
	}
	return r.url.String()
}

// String names the kind of route and the proxy's address.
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
