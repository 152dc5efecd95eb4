package silkpool

import (
	"net"
	"net/http"
	"net/url"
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
	key       key
	authority string // URL.Host
	unixPath  string
	proxy     proxy.Route
}

// route decides how a valid request reaches its origin.
func (t *Transport) route(req *http.Request) (to target, err error) {
	to.key.origin, to.authority = observe.OriginOf(req.URL), req.URL.Host
	if len(t.cfg.UnixSockets) > 0 {
		host := strings.ToLower(req.URL.Host)
		if to.unixPath = t.cfg.UnixSockets[host]; to.unixPath != "" {
			// A proxy's key has "//" in it, so a URL.Host cannot be mistaken for one.
			to.key.via = host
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
	to.proxy, err = proxy.NewRoute(proxyURL, to.key.origin.Secure)
	to.key.via = to.proxy.Key()
	return to, err
}

// closesUnannounced reports whether resp was forwarded by a proxy that closes
// after every response without saying so, as tinyproxy does. Reuse would race
// that close, which net/http can afford only because it replays.
func (to *target) closesUnannounced(resp *http.Response) bool {
	if !to.proxied() || to.key.origin.Secure {
		return false
	}
	via := resp.Header["Via"]
	return len(via) > 0 && strings.Contains(via[len(via)-1], "(tinyproxy/")
}

func (to *target) proxied() bool { return to.proxy.Addr() != "" }

// host is the origin's name in ASCII. Dialers and proxies see the URL's own case.
func (to *target) host() string { return hostname.ASCII((&url.URL{Host: to.authority}).Hostname()) }

func (to *target) originAddr() string { return net.JoinHostPort(to.host(), to.key.origin.Port) }

// firstHop is the host and port that is dialled.
func (to *target) firstHop() string {
	if to.proxied() {
		return to.proxy.Addr()
	}
	return to.originAddr()
}
