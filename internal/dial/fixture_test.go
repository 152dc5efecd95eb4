package dial

import (
	"bufio"
	"context"
	"crypto/tls"
	"io"
	"net/http"
	"net/url"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/silkpool/silkpool/internal/test/testcert"
	"github.com/silkpool/silkpool/internal/test/wait"
	"github.com/silkpool/silkpool/internal/test/wiretest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func parseURL(t testing.TB, text string) *url.URL {
	t.Helper()
	u, err := url.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return u
}

func requestFor(t testing.TB, text string) *http.Request {
	t.Helper()
	u := parseURL(t, text)
	return &http.Request{Method: "GET", URL: u, Host: u.Host, Header: http.Header{}}
}

func route(t testing.TB, r *Router, url string) Target {
	t.Helper()
	to, err := r.Route(requestFor(t, url))
	if err != nil {
		t.Fatal(err)
	}
	return to
}

func connect(ctx context.Context, r *Router, to Target) (Link, error) {
	ctx, cancel := context.WithTimeout(ctx, wait.Limit)
	defer cancel()
	attempt := r.NewAttempt(to)
	return attempt.Connect(ctx)
}

// visit opens a connection and makes one request on it, which also takes in
// the server's session tickets.
func visit(t *testing.T, r *Router, url, partition string) Link {
	t.Helper()
	to := route(t, r, url)
	to.Key.Partition = partition
	link, err := connect(t.Context(), r, to)
	if err != nil {
		t.Fatal(err)
	}
	defer link.Conn.Close()
	link.Conn.SetDeadline(time.Now().Add(wait.Limit))
	io.WriteString(link.Conn, "GET / HTTP/1.1\r\nHost: origin.test\r\n\r\n")
	if _, err := http.ReadResponse(bufio.NewReader(link.Conn), nil); err != nil {
		t.Fatal(err)
	}
	return link
}

var replyOK = wiretest.Reply(wiretest.OK)

func serveTLS(t *testing.T, edit func(*tls.Config), script func(*wiretest.Conn)) *wiretest.Server {
	config := testcert.Server()
	edit(config)
	return wiretest.ServeOn(t, wiretest.Listen(t), config, script)
}

func askForCert(c *tls.Config) { c.ClientAuth = tls.RequestClientCert }

// tunnelToSelf is a proxy that answers CONNECT with reply, and then is the origin.
func tunnelToSelf(reply string, origin *tls.Config) func(*wiretest.Conn) {
	return func(c *wiretest.Conn) {
		c.Head()
		c.Send(reply)
		c.Conn = tls.Server(c.Conn, origin)
		c.R.Reset(c.Conn)
		replyOK(c)
	}
}

const tunnelOpen = "HTTP/1.1 200 OK\r\n\r\n"
