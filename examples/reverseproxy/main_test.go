package main

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/silkpool/silkpool"
	"github.com/silkpool/silkpool/internal/test/wiretest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func Example() {
	main()
	// Output:
	// while the backend is full: 503 Service Unavailable, Connection: close
	// a slow request: 200 OK
	// a slow request: 200 OK
	// afterwards: 200 OK
	// 2 backend connections, 1 request shed
}

// startFront starts a proxy for a backend that runs script.
func startFront(t *testing.T, transport *silkpool.Transport, script func(*wiretest.Conn)) *httptest.Server {
	front := httptest.NewServer(newProxy(&url.URL{Scheme: "http", Host: wiretest.Serve(t, script).Addr}, transport))
	t.Cleanup(front.Close)
	return front
}

func TestAFailingBackendIsNotCalledOverload(t *testing.T) {
	front := startFront(t, new(silkpool.Transport), func(c *wiretest.Conn) { c.Request() })
	if got := getStatus(front, "/"); got != "502 Bad Gateway" {
		t.Errorf("got %s", got)
	}
}

func TestAnUploadIsShedWithoutWaitingForItsBody(t *testing.T) {
	transport := new(silkpool.Transport)
	transport.Close()
	conn, err := net.Dial("tcp", startFront(t, transport, wiretest.Reply(wiretest.OK)).Listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	conn.SetDeadline(time.Now().Add(time.Minute))
	io.WriteString(conn, "POST / HTTP/1.1\r\nHost: front\r\nContent-Length: 1000\r\n\r\n")
	if resp, err := http.ReadResponse(bufio.NewReader(conn), nil); err != nil || resp.StatusCode != 503 || !resp.Close {
		t.Errorf("got %+v, %v", resp, err)
	}
}
