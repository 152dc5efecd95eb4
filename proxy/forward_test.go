package proxy_test

import (
	"net/http"
	"net/url"
	"slices"
	"testing"

	"github.com/silkpool/silkpool/internal/test/wiretest"
)

func TestAPlainOriginIsForwardedInAbsoluteForm(t *testing.T) {
	for scheme, serve := range httpProxies {
		t.Run(scheme, func(t *testing.T) {
			var w recorder
			cfg := through(t, urlOf(scheme, serve(t, w.httpProxy(established)), credentials))
			cfg.ProxyConnectHeader = http.Header{"For-Connect": {"only"}}
			resp := newClient(t, cfg).wantOK("http://origin.test:8080/a%2Fb?q=1#fragment")

			req := w.atProxy.only(t)
			wantEqual(t, "target", req.RequestURI, "http://origin.test:8080/a%2Fb?q=1")
			wantEqual(t, "Proxy-Authorization", req.Header.Get("Proxy-Authorization"), basicAuth)
			wantEqual(t, "connect header", req.Header.Get("For-Connect"), "")
			wantEqual(t, "resp.TLS describes the proxy", resp.TLS != nil, scheme == "https")
			wantEqual(t, "fields added to the caller's request", len(resp.Request.Header), 0)
		})
	}
}

func TestForwardingSendsTheCallersAuthorizationAsWell(t *testing.T) {
	for _, c := range []struct {
		user *url.Userinfo
		want []string
	}{
		{nil, []string{"Bearer own"}},
		{credentials, []string{"Bearer own", basicAuth}},
		{url.User("bob"), []string{"Bearer own", "Basic Ym9iOg=="}},
	} {
		var w recorder
		client := newClient(t, through(t, urlOf("http", wiretest.Serve(t, w.httpProxy(established)), c.user)))
		req, _ := http.NewRequest(http.MethodGet, plainOrigin, nil)
		req.Header.Set("Proxy-Authorization", "Bearer own")
		resp, err := client.RoundTrip(req)
		if err != nil {
			t.Fatal(err)
		}
		resp.Body.Close()
		if got := w.atProxy.only(t).Header["Proxy-Authorization"]; !slices.Equal(got, c.want) {
			t.Errorf("sent %q, want %q", got, c.want)
		}
	}
}

func TestAForwarded407IsAnOrdinaryResponse(t *testing.T) {
	server := wiretest.Serve(t, wiretest.Reply("HTTP/1.1 407 Who\r\nContent-Length: 2\r\n\r\nok"))
	resp := newClient(t, through(t, urlOf("http", server, nil))).wantOK(plainOrigin)
	wantEqual(t, "status", resp.StatusCode, http.StatusProxyAuthRequired)
}
