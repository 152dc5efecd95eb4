package proxy_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/silkpool/silkpool"
	"github.com/silkpool/silkpool/internal/test/testcert"
	"github.com/silkpool/silkpool/internal/test/wait"
	"github.com/silkpool/silkpool/internal/test/wiretest"
)

// The scripted proxies play the origin too, so its name is never resolved.
const (
	plainOrigin  = "http://origin.test/"
	secureOrigin = "https://origin.test/"

	established = "HTTP/1.1 200 Connection established\r\n\r\n"

	user      = "al@ice"
	password  = "s3cr:t/ pw"
	basicAuth = "Basic YWxAaWNlOnMzY3I6dC8gcHc="
)

var credentials = url.UserPassword(user, password)

// httpProxies start a server for each scheme of HTTP proxy.
var httpProxies = map[string]func(testing.TB, func(*wiretest.Conn)) *wiretest.Server{
	"http": wiretest.Serve, "https": wiretest.ServeTLS,
}

// record is a list that scripts add to while a test reads it.
type record[T any] struct {
	mu    sync.Mutex
	items []T
}

func (r *record[T]) add(item T) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.items = append(r.items, item)
}

func (r *record[T]) all() []T {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.items
}

func (r *record[T]) only(t *testing.T) T {
	t.Helper()
	items := r.all()
	if len(items) != 1 {
		t.Fatalf("saw %d, want one: %v", len(items), items)
	}
	return items[0]
}

// recorder provides scripts, and remembers what they saw.
type recorder struct {
	atProxy    record[*http.Request]
	atOrigin   record[*http.Request]
	proxyTLS   record[tls.ConnectionState]
	originTLS  record[tls.ConnectionState]
	socksHello record[socksRequest]
}

// httpProxy answers a request itself, and a CONNECT with reply and then as the origin.
func (w *recorder) httpProxy(reply string) func(*wiretest.Conn) {
	return func(c *wiretest.Conn) {
		for req := c.Request(); req != nil; req = c.Request() {
			w.atProxy.add(req)
			if session, ok := c.Conn.(*tls.Conn); ok {
				w.proxyTLS.add(session.ConnectionState())
			}
			if req.Method == http.MethodConnect {
				c.Send(reply)
				w.secureOrigin(c)
				return
			}
			c.Send(wiretest.OK)
		}
	}
}

func (w *recorder) secureOrigin(c *wiretest.Conn) {
	session := tls.Server(c.Conn, askingForCertificate())
	if session.Handshake() == nil {
		w.originTLS.add(session.ConnectionState())
		w.plainOrigin(&wiretest.Conn{Conn: session, R: bufio.NewReader(session)})
	}
}

func (w *recorder) plainOrigin(c *wiretest.Conn) {
	for req := c.Request(); req != nil; req = c.Request() {
		w.atOrigin.add(req)
		c.Send(wiretest.OK)
	}
}

func askingForCertificate() *tls.Config {
	config := testcert.Server()
	config.ClientAuth = tls.RequestClientCert
	return config
}

// answerOnce returns a script that sends reply to one request, and a channel
// that closes once the client has hung up.
func answerOnce(reply string) (script func(*wiretest.Conn), hungUp <-chan struct{}) {
	done := make(chan struct{})
	return func(c *wiretest.Conn) {
		defer close(done)
		c.Request()
		c.Send(reply)
		c.AwaitClose()
	}, done
}

func urlOf(scheme string, server *wiretest.Server, user *url.Userinfo) *url.URL {
	return &url.URL{Scheme: scheme, Host: server.Addr, User: user}
}

// through returns a Config for one proxy. Dialling anything else fails the test.
func through(t *testing.T, proxyURL *url.URL) silkpool.Config {
	return silkpool.Config{
		Proxy:           http.ProxyURL(proxyURL),
		TLSClientConfig: testcert.Client(),
		DialContext: func(ctx context.Context, network, addr string) (net.Conn, error) {
			if addr != proxyURL.Host {
				t.Errorf("dialled %s, which is not the proxy", addr)
				return nil, errors.New("not the proxy")
			}
			return new(net.Dialer).DialContext(ctx, network, addr)
		},
	}
}

type client struct {
	*silkpool.Transport
	t *testing.T
}

func newClient(t *testing.T, cfg silkpool.Config) client {
	c := client{silkpool.New(cfg), t}
	t.Cleanup(func() { c.Close() })
	return c
}

func (c client) get(ctx context.Context, target string) (*http.Response, error) {
	req, _ := http.NewRequestWithContext(ctx, http.MethodGet, target, nil)
	return c.RoundTrip(req)
}

// wantOK checks that a GET reaches a script that answers with wiretest.OK.
func (c client) wantOK(target string) *http.Response {
	c.t.Helper()
	resp, err := c.get(wait.Context(c.t, wait.Limit), target)
	if err != nil {
		c.t.Fatal(err)
	}
	defer resp.Body.Close()
	if body, err := io.ReadAll(resp.Body); string(body) != "ok" || err != nil {
		c.t.Fatalf("the body is %q, %v", body, err)
	}
	return resp
}

// wantFailure checks that a GET fails unsent, holds no slot and shows no secret.
func (c client) wantFailure(target string) error {
	c.t.Helper()
	ctx, receipt := silkpool.WithReceipt(wait.Context(c.t, wait.Limit))
	resp, err := c.get(ctx, target)
	if err == nil {
		c.t.Fatalf("got %s, want an error", resp.Status)
	}
	if !receipt.NotSent() || c.Counts().Total != 0 {
		c.t.Errorf("after %q NotSent is %t, and the counts are %+v", err, receipt.NotSent(), c.Counts())
	}
	wantNoSecret(c.t, fmt.Sprintf("%v %#v %+v", err, err, c.Stats()))
	return err
}

func wantNoSecret(t *testing.T, text string) {
	t.Helper()
	for _, secret := range []string{user, url.QueryEscape(user), "s3cr", strings.TrimPrefix(basicAuth, "Basic ")} {
		if strings.Contains(text, secret) {
			t.Errorf("%q shows in %s", secret, text)
		}
	}
}

func wantEqual[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func wantOp(t *testing.T, err error, op string) {
	t.Helper()
	if failed, ok := err.(*net.OpError); !ok || failed.Op != op || failed.Net != "tcp" {
		t.Errorf("got %#v, want a *net.OpError of %s over tcp", err, op)
	}
}

func wantText(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want an error with %q", err, text)
	}
}
