package dial

import (
	"net/url"
	"sync"

	"github.com/silkpool/silkpool/proxy"
)

// maxProxyRoutes bounds the memory of a Proxy function that gives each tenant
// or session a URL of its own.
const maxProxyRoutes = 1024

// proxyRoute is a proxy.Route with the strings that each request needs of it.
type proxyRoute struct {
	route         proxy.Route
	key           string
	authorization string
	forwards      bool
}

// proxyRoutes remembers the routes of the proxy URLs that have been seen.
type proxyRoutes struct {
	mu    sync.RWMutex
	known map[proxyID]*proxyRoute
}

// proxyID is a proxy's URL by value, as a Proxy function may return a new
// pointer each time, or change what an old one points to.
type proxyID struct {
	url          url.URL // without its User
	user         url.Userinfo
	hasUser      bool
	secureOrigin bool
}

func (p *proxyRoutes) get(proxyURL *url.URL, secureOrigin bool) (*proxyRoute, error) {
	id := proxyID{url: *proxyURL, secureOrigin: secureOrigin}
	if user := id.url.User; user != nil {
		id.url.User, id.user, id.hasUser = nil, *user, true
	}
	p.mu.RLock()
	known := p.known[id]
	p.mu.RUnlock()
	if known != nil {
		return known, nil
	}

	route, err := proxy.NewRoute(proxyURL, secureOrigin)
	if err != nil {
		return nil, err
	}
	fresh := &proxyRoute{route: route, key: route.Key()}
	fresh.authorization, fresh.forwards = route.Forwards()
	p.add(id, fresh)
	return fresh, nil
}

func (p *proxyRoutes) add(id proxyID, route *proxyRoute) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.known == nil {
		p.known = make(map[proxyID]*proxyRoute)
	}
	for evicted := range p.known { // at random
		if len(p.known) < maxProxyRoutes {
			break
		}
		delete(p.known, evicted)
	}
	p.known[id] = route
}
