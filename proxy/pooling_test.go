package proxy_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"testing"

	"github.com/silkpool/silkpool"
	"github.com/silkpool/silkpool/internal/test/wiretest"
)

// eachRoute runs test with a proxy of each scheme, for a plain and a secure origin.
func eachRoute(t *testing.T, test func(t *testing.T, w *recorder, server *wiretest.Server, scheme, origin string)) {
	for _, scheme := range []string{"http", "https", "socks5"} {
		for name, origin := range map[string]string{"plain": plainOrigin, "secure": secureOrigin} {
			t.Run(scheme+"/"+name, func(t *testing.T) {
				w := new(recorder)
				if serve := httpProxies[scheme]; serve != nil {
					test(t, w, serve(t, w.httpProxy(established)), scheme, origin)
				} else {
					test(t, w, wiretest.Serve(t, w.socksProxy(socksGranted)), scheme, origin)
				}
			})
		}
	}
}

func TestAHundredSerialRequestsUseOneConnectionAndOneHandshake(t *testing.T) {
	eachRoute(t, func(t *testing.T, w *recorder, server *wiretest.Server, scheme, origin string) {
		cfg, asked := through(t, urlOf(scheme, server, credentials)), 0
		cfg.Proxy = func(*http.Request) (*url.URL, error) { asked++; return urlOf(scheme, server, credentials), nil }
		client := newClient(t, cfg)
		for range 100 {
			client.wantOK(origin)
		}
		wantEqual(t, "calls of Proxy", asked, 100)
		wantEqual(t, "connections", server.Accepted(), 1)
		if origin == secureOrigin {
			wantEqual(t, "CONNECT or SOCKS requests", len(w.atProxy.all())+len(w.socksHello.all()), 1)
			wantEqual(t, "handshakes with the origin", len(w.originTLS.all()), 1)
			wantEqual(t, "requests at the origin", len(w.atOrigin.all()), 100)
		}
	})
}

func TestTwoSetsOfCredentialsNeverShareAConnection(t *testing.T) {
	users := []*url.Userinfo{nil, credentials, url.UserPassword(user, "other"), url.UserPassword("other", password)}
	eachRoute(t, func(t *testing.T, _ *recorder, server *wiretest.Server, scheme, origin string) {
		var current *url.Userinfo
		cfg := through(t, urlOf(scheme, server, nil))
		cfg.Proxy = func(*http.Request) (*url.URL, error) { return urlOf(scheme, server, current), nil }
		client := newClient(t, cfg)
		owners := map[string]*url.Userinfo{}
		ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{GotConn: func(got httptrace.GotConnInfo) {
			local := got.Conn.LocalAddr().String()
			if owner, used := owners[local]; used && owner != current {
				t.Errorf("%v got the connection of %v", current, owner)
			}
			owners[local] = current
		}})
		for turn := range 5 * len(users) {
			current = users[turn%len(users)]
			resp, err := client.get(ctx, origin)
			if err != nil {
				t.Fatal(err)
			}
			resp.Body.Close()
		}
		wantEqual(t, "connections", server.Accepted(), len(users))
		wantEqual(t, "origins in Stats", len(client.Stats().Origins), 1)
		wantNoSecret(t, fmt.Sprintf("%+v", client.Stats()))
	})
}

func TestConnectionsToOneProxyStayApartByOrigin(t *testing.T) {
	eachRoute(t, func(t *testing.T, _ *recorder, server *wiretest.Server, scheme, origin string) {
		client := newClient(t, through(t, urlOf(scheme, server, nil)))
		other, _ := url.Parse(origin)
		other.Host = "other.origin.test"
		for range 2 {
			client.wantOK(origin)
			client.wantOK(other.String())
		}
		wantEqual(t, "connections", server.Accepted(), 2)
	})
}

func TestDirectAndProxiedConnectionsStayApart(t *testing.T) {
	var w recorder
	origin, server := wiretest.Serve(t, w.plainOrigin), wiretest.Serve(t, w.httpProxy(established))
	var current *url.URL
	client := newClient(t, silkpool.Config{Proxy: func(*http.Request) (*url.URL, error) { return current, nil }})
	for _, current = range []*url.URL{nil, urlOf("http", server, credentials), nil, urlOf("http", server, credentials)} {
		client.wantOK(origin.URL)
	}
	wantEqual(t, "requests direct and by proxy", [2]int{len(w.atOrigin.all()), len(w.atProxy.all())}, [2]int{2, 2})
	wantEqual(t, "connections direct and by proxy", [2]int{origin.Accepted(), server.Accepted()}, [2]int{1, 1})
}

func TestRoutesShareTheOriginsLimitAndARefusalShowsNoSecret(t *testing.T) {
	server := wiretest.Serve(t, wiretest.Reply("HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\n"))
	current := credentials
	cfg := through(t, urlOf("http", server, nil))
	cfg.Proxy = func(*http.Request) (*url.URL, error) { return urlOf("http", server, current), nil }
	cfg.MaxPerOrigin = 1
	client := newClient(t, cfg)
	held, err := client.get(t.Context(), plainOrigin)
	if err != nil {
		t.Fatal(err)
	}
	defer held.Body.Close()
	current = url.UserPassword("other", password)
	if _, err = client.get(t.Context(), plainOrigin); !errors.Is(err, silkpool.ErrPoolFull) {
		t.Errorf("got %v, want ErrPoolFull", err)
	}
	wantNoSecret(t, fmt.Sprintf("%v %#v", err, err))
}
