package dial

import (
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"testing"

	"github.com/silkpool/silkpool/internal/syntax"
)

func routers(t testing.TB) map[string]*Router {
	via := http.ProxyURL(parseURL(t, "http://ann:secret@proxy.test:3128"))
	return map[string]*Router{
		"direct":  NewRouter(Options{}),
		"proxied": NewRouter(Options{Proxy: via}),
		"guarded": NewRouter(Options{Proxy: via, AllowAddr: IsPublic}),
	}
}

func TestRouteAllocatesNothing(t *testing.T) {
	for name, r := range routers(t) {
		for _, url := range []string{"http://origin.test/x", "https://origin.test:8443/", "http://[::1]:81/"} {
			req := requestFor(t, url)
			req.Header.Set("Proxy-Authorization", "Bearer own")
			allocs := testing.AllocsPerRun(100, func() {
				to, _ := r.Route(req)
				to.Forwards()
			})
			if allocs != 0 {
				t.Errorf("%s, %s: %v allocations", name, url, allocs)
			}
		}
	}
}

func BenchmarkRoute(b *testing.B) {
	req := requestFor(b, "http://api.origin.test:8080/v1/charges")
	for name, r := range routers(b) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				r.Route(req)
			}
		})
	}
}

func TestRouteFollowsAProxyURLThatIsChangedInPlace(t *testing.T) {
	shared := parseURL(t, "http://ann:one@a.test")
	r := NewRouter(Options{Proxy: http.ProxyURL(shared)})
	describe := func(to Target) string {
		authorization, _ := to.Forwards()
		return to.FirstHop() + " " + authorization
	}
	first := route(t, r, "http://origin.test")
	keys := map[Key]bool{first.Key: true}
	for _, c := range []struct {
		change func()
		want   string
	}{
		{func() { *shared.User = *url.UserPassword("ann", "two") }, "a.test:80 Basic YW5uOnR3bw=="},
		{func() { shared.User = url.User("") }, "a.test:80 Basic Og=="},
		{func() { shared.User = nil }, "a.test:80 "},
		{func() { shared.Host = "b.test" }, "b.test:80 "},
		{func() { shared.Scheme = "socks5" }, "b.test:1080 "},
	} {
		c.change()
		to := route(t, r, "http://origin.test")
		if describe(to) != c.want || keys[to.Key] {
			t.Errorf("got %q, want %q and a new key", describe(to), c.want)
		}
		keys[to.Key] = true
	}
	if authorization, _ := first.proxy.route.Forwards(); authorization != "Basic YW5uOm9uZQ==" {
		t.Errorf("the first route now has %q", authorization)
	}
}

func TestRememberedRoutesAreBounded(t *testing.T) {
	var n int
	r := NewRouter(Options{Proxy: func(*http.Request) (*url.URL, error) {
		return &url.URL{Scheme: "http", Host: "proxy.test", User: url.User(strconv.Itoa(n))}, nil
	}})
	first := route(t, r, "http://origin.test").Key
	for n = range 3 * maxProxyRoutes {
		route(t, r, "http://origin.test")
	}
	n = 0
	if len(r.proxies.known) != maxProxyRoutes || route(t, r, "http://origin.test").Key != first {
		t.Errorf("%d routes are kept, or a forgotten one came back with another key", len(r.proxies.known))
	}
}

func FuzzSplitUsualAgreesWithPackageURL(f *testing.F) {
	for _, seed := range []string{"", "a", "a:", "a:80", ":80", "A:80", "a:b", "a:1:2", "a/1", "[::1]:80", "é:1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, authority string) {
		u := url.URL{Host: authority}
		if host, port, ok := splitUsual(authority); ok && (host != strings.ToLower(syntax.ASCIIHost(u.Hostname())) || port != u.Port()) {
			t.Errorf("%q: %q and %q", authority, host, port)
		}
	})
}
