package silkpool

import (
	"cmp"
	"net"
	"net/http"
	"strings"

	"github.com/silkpool/silkpool/internal/hostname"
	"github.com/silkpool/silkpool/internal/observe"
	"github.com/silkpool/silkpool/proxy"
)

// key says which requests may share a connection.
type key struct {
	origin observe.Origin
	via    string // "" if direct. It may hold credentials, so it is never shown.
}

// target is all that opening a connection needs. It holds no part of the
// request that a caller could change, as a dial can outlive its RoundTrip.
type target struct {
	key      key
	host     string // as the URL spells it, in ASCII
	port     string
	unixPath string
	proxy    proxy.Route
}

// route decides how a valid request reaches its origin.
func (t *Transport) route(req *http.Request) (to target, err error) {
	secure, defaultPort := req.URL.Scheme == "https", "80"
	if secure {
		defaultPort = "443"
	}
	to.host, to.port = hostname.ASCII(req.URL.Hostname()), cmp.Or(req.URL.Port(), defaultPort)
	to.key.origin = observe.Origin{Secure: secure, Host: strings.ToLower(to.host), Port: cmp.Or(strings.TrimLeft(to.port, "0"), "0")}

	if len(t.cfg.UnixSockets) > 0 {
		if to.unixPath = t.cfg.UnixSockets[strings.ToLower(req.URL.Host)]; to.unixPath != "" {
			// A proxy's key has "//" in it, so a URL.Host cannot be mistaken for one.
			to.key.via = strings.ToLower(req.URL.Host)
			return to, nil
		}
	}
	if t.cfg.Proxy == nil {
		return to, nil
	}
	proxyURL, err := t.cfg.Proxy(req)
	if err != nil {
		return to, err
	}
	to.proxy, err = proxy.NewRoute(proxyURL, secure)
	to.key.via = to.proxy.Key()
	return to, err
}

func (to *target) proxied() bool { return to.proxy.Addr() != "" }

func (to *target) originAddr() string { return net.JoinHostPort(to.host, to.port) }

// firstHop is the host and port that is dialled.
func (to *target) firstHop() string {
	if to.proxied() {
		return to.proxy.Addr()
	}
	return to.originAddr()
}
