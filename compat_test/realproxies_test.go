package compat_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"net/url"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/silkpool/silkpool"
	"github.com/silkpool/silkpool/internal/test/testcert"
	"github.com/silkpool/silkpool/proxy"
)

var (
	alice    = url.UserPassword("alice", "first")
	bob      = url.UserPassword("bob", "second")
	impostor = url.UserPassword("alice", "guessed")
)

// squid must have no name to look up and no peer to talk to. The two "extras"
// lines stop its reverse lookups of clients.
const squidConfig = `
visible_hostname squid.test
http_port %s
udp_incoming_address 127.0.0.1
dns_nameservers 127.0.0.1
hosts_file $DIR/hosts
url_rewrite_extras "-"
store_id_extras "-"
pinger_enable off
icp_port 0
htcp_port 0
netdb_filename none
digest_generation off
cache deny all
cache_mem 0
access_log none
cache_log /dev/null
pid_filename none
shutdown_lifetime 0 seconds
acl loopback dstdom_regex -n ^127\.0\.0\.1$
http_access deny !loopback
%s
http_access allow all
`

const squidLogin = `
auth_param basic program /bin/sh $DIR/login.sh
auth_param basic children 1
acl known proxy_auth REQUIRED
http_access deny !known
`

const squidLoginScript = `
while read -r login; do
	case "$login" in
	"alice first" | "bob second") echo OK ;;
	*) echo ERR ;;
	esac
done
`

func startSquid(t *testing.T, locked bool) *url.URL {
	addr, port := freeAddr(t)
	var login string
	if locked {
		login = squidLogin
	}
	dir := workDir(t, map[string]string{
		"squid.conf": fmt.Sprintf(squidConfig, addr, login), "login.sh": squidLoginScript, "hosts": "127.0.0.1 squid.test\n",
	})
	runDaemon(t, dir, addr, "squid", "-N", "-d1", "-n", "compat"+port, "-f", filepath.Join(dir, "squid.conf"))
	return &url.URL{Scheme: "http", Host: addr}
}

func startTinyproxy(t *testing.T, locked bool) *url.URL {
	addr, port := freeAddr(t)
	config := "Listen 127.0.0.1\nBind 127.0.0.1\nTimeout 20\nMaxClients 50\nLogLevel Error\nPort " + port + "\n"
	if locked {
		config += "BasicAuth alice first\nBasicAuth bob second\n"
	}
	runDaemon(t, workDir(t, map[string]string{"tinyproxy.conf": config}), addr, "tinyproxy", "-d", "-c", "tinyproxy.conf")
	return &url.URL{Scheme: "http", Host: addr}
}

func startMicrosocks(t *testing.T, locked bool) *url.URL {
	addr, port := freeAddr(t)
	args := []string{"-i", "127.0.0.1", "-b", "127.0.0.1", "-p", port}
	if locked {
		args = append(args, "-u", "alice", "-P", "first")
	}
	runDaemon(t, workDir(t, nil), addr, "microsocks", args...)
	return &url.URL{Scheme: "socks5", Host: addr}
}

// realProxy is a running proxy, with origins to reach through it.
type realProxy struct {
	url           *url.URL
	plain, secure string
	handshakes    atomic.Int32 // at the secure origin
	// hangsUp is set for a proxy that closes after each forwarded response without
	// saying so. net/http's next request races the close, so its results vary there.
	hangsUp bool
}

func (p *realProxy) as(user *url.Userinfo) *url.URL {
	u := *p.url
	u.User = user
	return &u
}

func (p *realProxy) speaksHTTP() bool { return p.url.Scheme == "http" }

func (p *realProxy) startOrigins(t *testing.T) {
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(w, "%s %s with %d bytes and credentials %q", r.Method, r.RequestURI, len(body), r.Header["Proxy-Authorization"])
	})
	plain, secure := httptest.NewServer(handler), httptest.NewUnstartedServer(handler)
	secure.TLS = testcert.Server()
	secure.TLS.VerifyConnection = func(tls.ConnectionState) error {
		p.handshakes.Add(1)
		return nil
	}
	secure.StartTLS()
	t.Cleanup(plain.Close)
	t.Cleanup(secure.Close)
	p.plain, p.secure = plain.URL, secure.URL
}

func TestRealProxies(t *testing.T) {
	for name, start := range map[string]func(*testing.T, bool) *url.URL{"squid": startSquid, "tinyproxy": startTinyproxy, "microsocks": startMicrosocks} {
		t.Run(name+" without a password", func(t *testing.T) {
			p := &realProxy{url: start(t, false), hangsUp: name == "tinyproxy"}
			t.Parallel()
			p.carriesRequests(t, nil)
		})
		t.Run(name+" with a password", func(t *testing.T) {
			p := &realProxy{url: start(t, true), hangsUp: name == "tinyproxy"}
			t.Parallel()
			p.carriesRequests(t, alice)
			t.Run("credentials never share a connection", p.keepsUsersApart)
		})
	}
}

func (p *realProxy) carriesRequests(t *testing.T, user *url.Userinfo) {
	p.startOrigins(t)
	t.Run("100 HTTPS requests use one tunnel", func(t *testing.T) { p.reusesOneTunnel(t, user) })
	scenarios := []scenario{
		{name: "GET", act: twice("GET", nil, path("/a b"), query("q")), shows: "GET /a%20b?q with 0 bytes and credentials []"},
		{name: "HEAD", act: twice("HEAD", nil), shows: "response 200…noBody=true"},
		{name: "POST", act: twice("POST", inMemory("abc")), shows: "POST / with 3 bytes"},
		{name: "file", act: twice("PUT", file, length(fileSize)), shows: "PUT / with 100000 bytes"},
	}
	through := func(t *http.Transport) { t.Proxy = http.ProxyURL(p.as(user)) }
	forward := func(t *http.Transport) { t.Proxy, t.DisableKeepAlives = http.ProxyURL(p.as(user)), p.hangsUp }
	t.Run("http", func(t *testing.T) { compareAt(t, p.plain, forward, scenarios) })
	t.Run("100 plain POSTs never meet a close", func(t *testing.T) { p.postsBackToBack(t, user) })
	t.Run("https", func(t *testing.T) { compareAt(t, p.secure, through, scenarios) })
}

func (p *realProxy) reusesOneTunnel(t *testing.T, user *url.Userinfo) {
	connects := 0
	transport := silkpool.New(silkpool.Config{
		Proxy: http.ProxyURL(p.as(user)), TLSClientConfig: testcert.Client(),
		OnProxyConnectResponse: func(context.Context, *url.URL, *http.Request, *http.Response) error {
			connects++
			return nil
		},
	})
	client := clientOn(t, transport)
	for range 100 {
		if _, err := fetchText(client, newRequest(t, "GET", p.secure, nil)); err != nil {
			t.Fatal(err)
		}
	}
	if p.speaksHTTP() && connects != 1 {
		t.Errorf("%d CONNECTs, want 1", connects)
	}
	if opened, handshakes := transport.Stats().Opened, p.handshakes.Load(); opened != 1 || handshakes != 1 {
		t.Errorf("%d connections, and %d handshakes at the origin; want 1 of each", opened, handshakes)
	}
}

func (p *realProxy) postsBackToBack(t *testing.T, user *url.Userinfo) {
	client := clientOn(t, silkpool.New(silkpool.Config{Proxy: http.ProxyURL(p.as(user))}))
	for n := range 100 {
		if _, err := fetchText(client, newRequest(t, "POST", p.plain, strings.NewReader("pay"))); err != nil {
			t.Fatalf("after %d requests: %v", n, err)
		}
	}
}

// keepsUsersApart takes turns on one Transport, so that each request finds the
// idle connections of the others.
func (p *realProxy) keepsUsersApart(t *testing.T) {
	var user *url.Userinfo
	client := clientOn(t, silkpool.New(silkpool.Config{
		Proxy: func(*http.Request) (*url.URL, error) { return p.as(user), nil }, TLSClientConfig: testcert.Client(),
	}))
	owners := map[net.Conn]*url.Userinfo{}
	claim := hooks(&httptrace.ClientTrace{GotConn: func(info httptrace.GotConnInfo) {
		if owner, known := owners[info.Conn]; known && owner != user {
			t.Errorf("%q got the connection of %q", user, owner)
		}
		owners[info.Conn] = user
	}})
	for _, origin := range []string{p.plain, p.secure} {
		for _, user = range []*url.Userinfo{alice, impostor, bob, nil, alice, bob, impostor} {
			req := newRequest(t, "GET", origin, nil)
			claim(req)
			_, err := fetchText(client, req)
			// microsocks knows one user only.
			if welcome := user == alice || user == bob && p.speaksHTTP(); welcome != (err == nil) {
				t.Errorf("%q to %s: error %v, want success: %t", user, origin, err, welcome)
			} else if !welcome {
				p.checkRefusal(t, err, origin)
			}
		}
	}
}

func (p *realProxy) checkRefusal(t *testing.T, err error, origin string) {
	if text := err.Error(); strings.Contains(text, "guessed") || strings.Contains(text, "second") {
		t.Errorf("the error shows a password: %v", err)
	}
	if !p.speaksHTTP() || origin != p.secure {
		return
	}
	// tinyproxy answers a wrong password with 401.
	refusal, ok := errors.AsType[*proxy.ConnectError](err)
	if !ok || refusal.StatusCode != http.StatusProxyAuthRequired && refusal.StatusCode != http.StatusUnauthorized {
		t.Errorf("error %v, want a *proxy.ConnectError with 407 or 401", err)
	}
}
