package proxy_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"testing"
	"testing/synctest"
	"time"

	"github.com/silkpool/silkpool"
	"github.com/silkpool/silkpool/internal/test/testcert"
	"github.com/silkpool/silkpool/internal/test/wait"
	"github.com/silkpool/silkpool/internal/test/wiretest"
	"github.com/silkpool/silkpool/proxy"
)

// silences are proxy scripts that each stop answering at one step.
var silences = map[string]struct {
	scheme string
	script func(*wiretest.Conn)
}{
	"TLS to the proxy":  {"https", func(c *wiretest.Conn) { take(c, 1) }},
	"CONNECT":           {"http", func(c *wiretest.Conn) { c.Request() }},
	"half a reply":      {"http", func(c *wiretest.Conn) { c.Request(); c.Send("HTTP/1.1 200 OK\r\n") }},
	"a refusal's body":  {"http", func(c *wiretest.Conn) { c.Request(); c.Send("HTTP/1.1 403 No\r\n\r\n") }},
	"TLS to the origin": {"http", func(c *wiretest.Conn) { c.Request(); c.Send(established); take(c, 1) }},
	"SOCKS greeting":    {"socks5", func(c *wiretest.Conn) { take(c, 1) }},
	"SOCKS request":     {"socks5", func(c *wiretest.Conn) { readSocksRequest(c) }},
}

func readReply(_ context.Context, _ *url.URL, _ *http.Request, resp *http.Response) error {
	_, err := io.ReadAll(resp.Body)
	return err
}

func TestOpenTimeoutEndsASilenceAtAnyStep(t *testing.T) {
	for step, c := range silences {
		t.Run(step, func(t *testing.T) {
			t.Parallel()
			server := wiretest.Serve(t, func(conn *wiretest.Conn) { c.script(conn); conn.AwaitClose() })
			cfg := through(t, urlOf(c.scheme, server, credentials))
			cfg.OpenTimeout, cfg.OnProxyConnectResponse = 50*time.Millisecond, readReply
			wantEqual(t, "error", newClient(t, cfg).wantFailure(secureOrigin), silkpool.ErrOpeningExpired)
		})
	}
}

func TestCancellingAtAnyStepHangsUp(t *testing.T) {
	cause := errors.New("no longer wanted")
	for step, c := range silences {
		t.Run(step, func(t *testing.T) {
			ctx, cancel := context.WithCancelCause(t.Context())
			hungUp := make(chan struct{})
			server := wiretest.Serve(t, func(conn *wiretest.Conn) {
				defer close(hungUp)
				c.script(conn)
				cancel(cause)
				conn.AwaitClose()
			})
			cfg := through(t, urlOf(c.scheme, server, credentials))
			cfg.OnProxyConnectResponse = readReply
			client := newClient(t, cfg)
			_, err := client.get(ctx, secureOrigin)
			wantEqual(t, "error", err, cause)
			wantEqual(t, "slots", client.Counts().Total, 0)
			wait.Receive(t, hungUp)
		})
	}
}

func TestHandshakeGivesTheCauseOfItsContext(t *testing.T) {
	cause := errors.New("no longer wanted")
	for _, scheme := range []string{"http", "socks5"} {
		ctx, cancel := context.WithCancelCause(t.Context())
		route, conn := dialRoute(t, scheme, wiretest.Serve(t, func(c *wiretest.Conn) { take(c, 1); cancel(cause); c.AwaitClose() }))
		_, err := route.Handshake(ctx, conn, "origin.test:443", proxy.ConnectOptions{})
		wantEqual(t, scheme, err, cause)
	}
}

// slowProxy is an https proxy and its origin, on a pipe and a fake clock, that
// pauses before each of its three answers.
func slowProxy(pipe net.Conn, pause time.Duration) {
	defer pipe.Close()
	config := testcert.Server()
	config.SessionTicketsDisabled = true // nobody would read them from the pipe
	session := tls.Server(pipe, config)
	c := &wiretest.Conn{Conn: session, R: bufio.NewReader(session)}
	time.Sleep(pause)
	c.Request()
	time.Sleep(pause)
	c.Send(established)
	time.Sleep(pause)
	inner := tls.Server(session, config)
	wiretest.Reply(wiretest.OK)(&wiretest.Conn{Conn: inner, R: bufio.NewReader(inner)})
}

func TestOneOpenTimeoutSpansTheDialTheConnectAndBothHandshakes(t *testing.T) {
	const pause = 2 * time.Second
	for timeout, want := range map[time.Duration]error{4*pause + 1: nil, 4*pause - 1: silkpool.ErrOpeningExpired} {
		synctest.Test(t, func(t *testing.T) {
			cfg := through(t, &url.URL{Scheme: "https", Host: "proxy.origin.test"})
			cfg.OpenTimeout = timeout
			cfg.DialContext = func(context.Context, string, string) (net.Conn, error) {
				time.Sleep(pause)
				near, far := net.Pipe()
				go slowProxy(far, pause)
				return near, nil
			}
			client, began := newClient(t, cfg), time.Now()
			_, err := client.get(t.Context(), secureOrigin)
			wantEqual(t, "error", err, want)
			wantEqual(t, "time taken", time.Since(began), min(timeout, 4*pause))
			client.Close()
			time.Sleep(pause) // lets the proxy finish
		})
	}
}
