package otelx_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/silkpool/silkpool"
	"github.com/silkpool/silkpool/internal/test/wait"
	"github.com/silkpool/silkpool/internal/test/wiretest"
)

func TestABodyWithAFastPathReachesTheTransportAsItIs(t *testing.T) {
	name := filepath.Join(t.TempDir(), "body")
	writeErr := os.WriteFile(name, []byte("payload"), 0o600)
	file, err := os.Open(name)
	if err := errors.Join(writeErr, err); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		body     io.Reader
		declared int64
	}{
		{strings.NewReader("payload"), 7}, {strings.NewReader("payload"), -1},
		{bytes.NewReader([]byte("payload")), 0}, {bytes.NewBufferString("payload"), 0}, {file, 7},
	} {
		var seen io.ReadCloser
		r := newFixture(t, silkpool.Config{Proxy: func(req *http.Request) (*url.URL, error) {
			seen = req.Body
			return nil, nil
		}})
		req := request(wait.Context(t, wait.Limit), "POST", wiretest.Serve(t, wiretest.Reply(wiretest.OK)).URL, c.body)
		req.ContentLength = c.declared
		consume(r.do(req))
		same(t, fmt.Sprintf("a %T of length %d is the caller's", c.body, c.declared), seen == req.Body, true)
		r.wantValue("http.client.request.body.size", nil, 7)
	}
}

// upperCaseBody overrides Read, which the WriteTo that it inherits would bypass.
type upperCaseBody struct {
	*strings.Reader
	reads, closes atomic.Int64
	closeErr      error
}

func (s *upperCaseBody) Read(p []byte) (int, error) {
	s.reads.Add(1)
	n, err := s.Reader.Read(p)
	return copy(p, bytes.ToUpper(p[:n])), err
}

func (s *upperCaseBody) Close() error {
	s.closes.Add(1)
	return s.closeErr
}

func TestACountedBodyIsReadThroughItsReadAndClosedOnce(t *testing.T) {
	for _, declared := range []int64{5, -1} {
		received := make(chan string, 1)
		server := wiretest.Serve(t, func(c *wiretest.Conn) {
			text, _ := io.ReadAll(c.Head().Body)
			received <- string(text)
			c.Send(wiretest.OK)
		})
		r, body := newFixture(t, silkpool.Config{}), &upperCaseBody{Reader: strings.NewReader("hello")}
		req := request(wait.Context(t, wait.Limit), "PUT", server.URL, body)
		req.ContentLength = declared
		consume(r.do(req))
		same(t, "received", wait.Receive(t, received), "HELLO")
		wait.UntilCollected(t, "the body is closed once", func() bool { return body.closes.Load() == 1 })
		r.wantValue("http.client.request.body.size", nil, 5)
	}
}

func TestTheErrorOfACountedBodysCloseFailsTheRequest(t *testing.T) {
	r, body := newFixture(t, silkpool.Config{}), &upperCaseBody{Reader: strings.NewReader("hello"), closeErr: errors.New("bad checksum")}
	if err := fetch(r.client, request(wait.Context(t, wait.Limit), "PUT", wiretest.Serve(t, wiretest.Reply(wiretest.OK)).URL, body)); !errors.Is(err, body.closeErr) {
		t.Errorf("got %v", err)
	}
}

func TestARefusedBodyIsClosedUnread(t *testing.T) {
	r, body := newFixture(t, silkpool.Config{}), &upperCaseBody{Reader: strings.NewReader("hello")}
	r.Close()
	fetch(r.client, request(wait.Context(t, wait.Limit), "PUT", wiretest.Serve(t, wiretest.Reply(wiretest.OK)).URL, body))
	wait.UntilCollected(t, "the body is closed once", func() bool { return body.closes.Load() == 1 })
	same(t, "reads", body.reads.Load(), 0)
}
