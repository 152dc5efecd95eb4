package main

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"strings"
	"testing"
	"time"

	"github.com/silkpool/silkpool/internal/test/wait"
	"github.com/silkpool/silkpool/internal/test/wiretest"
)

const halfSent = "HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\nok"

// newQueueOfOne returns a queue with one permit, so that a test notices if it is
// not released. Releasing it twice makes the semaphore panic.
func newQueueOfOne(t *testing.T) *queue {
	q := newQueue(1, time.Minute)
	t.Cleanup(q.CloseIdleConnections)
	return q
}

func expectPermit(t *testing.T, q *queue, when string, wantFree bool) {
	t.Helper()
	free := q.permits.TryAcquire(1)
	if free {
		q.permits.Release(1)
	}
	if free != wantFree {
		t.Errorf("%s: the permit is free: %t, want %t", when, free, wantFree)
	}
}

func newRequest(ctx context.Context, t *testing.T, method, url string, body io.Reader) *http.Request {
	t.Helper()
	req, err := http.NewRequestWithContext(ctx, method, url, body)
	if err != nil {
		t.Fatal(err)
	}
	return req
}

func send(t *testing.T, q *queue, req *http.Request) *http.Response {
	t.Helper()
	resp, err := q.RoundTrip(req)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { resp.Body.Close() })
	return resp
}

func TestThePermitIsReleasedOnceWhenTheBodyEnds(t *testing.T) {
	readAll := func(body io.ReadCloser) error {
		_, err := io.ReadAll(body)
		return err
	}
	hangUp := func(c *wiretest.Conn) {
		c.Request()
		c.Send(halfSent)
	}
	for name, tc := range map[string]struct {
		script func(*wiretest.Conn)
		end    func(io.ReadCloser) error
		want   error
	}{
		"EOF":   {wiretest.Reply(wiretest.OK), readAll, nil},
		"error": {hangUp, readAll, io.ErrUnexpectedEOF},
		"Close": {wiretest.Reply(halfSent), io.ReadCloser.Close, nil},
	} {
		t.Run(name, func(t *testing.T) {
			q := newQueueOfOne(t)
			url := wiretest.Serve(t, tc.script).URL
			first := send(t, q, newRequest(wait.Context(t, wait.Limit), t, "GET", url, nil))
			expectPermit(t, q, "before the end", false)
			if err := tc.end(first.Body); !errors.Is(err, tc.want) {
				t.Errorf("the body ended with %v, want %v", err, tc.want)
			}
			expectPermit(t, q, "after the end", true)

			send(t, q, newRequest(wait.Context(t, wait.Limit), t, "GET", url, nil))
			readAll(first.Body)
			first.Body.Close()
			expectPermit(t, q, "after the first body ended again, under a second request", false)
		})
	}
}

func TestAnEmptyBodyHoldsNoPermit(t *testing.T) {
	for name, tc := range map[string]struct{ method, reply string }{
		"204":      {"GET", "HTTP/1.1 204 No Content\r\n\r\n"},
		"length 0": {"GET", "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"},
		"HEAD":     {"HEAD", "HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\n"},
	} {
		q := newQueueOfOne(t)
		send(t, q, newRequest(wait.Context(t, wait.Limit), t, tc.method, wiretest.Serve(t, wiretest.Reply(tc.reply)).URL, nil))
		expectPermit(t, q, name, true)
	}
}

func TestAFailedRequestHoldsNoPermit(t *testing.T) {
	q := newQueueOfOne(t)
	server := wiretest.Serve(t, func(c *wiretest.Conn) { c.Request() })
	if _, err := q.RoundTrip(newRequest(wait.Context(t, wait.Limit), t, "GET", server.URL, nil)); err == nil {
		t.Fatal("the server hung up, and there was no error")
	}
	expectPermit(t, q, "after the error", true)
}

func TestAPanicHoldsNoPermit(t *testing.T) {
	q := newQueueOfOne(t)
	server := wiretest.Serve(t, wiretest.Reply(wiretest.OK))
	ctx := httptrace.WithClientTrace(wait.Context(t, wait.Limit), &httptrace.ClientTrace{
		GotConn: func(httptrace.GotConnInfo) { panic("hook") },
	})
	defer func() {
		if got := recover(); got != "hook" {
			t.Errorf("recovered %v, want the hook's panic", got)
		}
		expectPermit(t, q, "after the panic", true)
	}()
	q.RoundTrip(newRequest(ctx, t, "GET", server.URL, nil))
}

func TestAnUpgradedBodyIsWritableAndHoldsNoPermit(t *testing.T) {
	q := newQueueOfOne(t)
	server := wiretest.Serve(t, func(c *wiretest.Conn) {
		c.Request()
		c.Send("HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n")
		line, _ := c.R.ReadString('\n')
		c.Send(line)
	})
	req := newRequest(wait.Context(t, wait.Limit), t, "GET", server.URL, nil)
	req.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {"echo"}}
	conn, ok := send(t, q, req).Body.(io.ReadWriteCloser)
	if !ok {
		t.Fatal("the body is not writable")
	}
	expectPermit(t, q, "after the upgrade", true)
	context.AfterFunc(req.Context(), func() { conn.Close() }) // an upgraded connection ignores the context
	io.WriteString(conn, "ping\n")
	if echo, err := io.ReadAll(conn); string(echo) != "ping\n" {
		t.Errorf("read %q, %v", echo, err)
	}
}

type closeCounter struct {
	io.Reader
	closes int
}

func (s *closeCounter) Close() error {
	s.closes++
	return nil
}

func TestARequestThatGivesUpWaitingHasItsBodyClosed(t *testing.T) {
	const short, long = 100 * time.Millisecond, time.Minute
	for name, tc := range map[string]struct {
		maxWait, deadline time.Duration
		want              error
	}{
		"the queue's bound":     {short, long, errQueueTimeout},
		"the caller's deadline": {long, short, context.DeadlineExceeded},
	} {
		t.Run(name, func(t *testing.T) {
			q := newQueueOfOne(t)
			url := wiretest.Serve(t, wiretest.Reply(halfSent)).URL
			send(t, q, newRequest(wait.Context(t, wait.Limit), t, "GET", url, nil))

			q.maxWait = tc.maxWait
			began := time.Now()
			ctx, cancel := context.WithTimeout(t.Context(), tc.deadline)
			defer cancel()
			body := &closeCounter{Reader: strings.NewReader("order")}
			_, err := q.RoundTrip(newRequest(ctx, t, "POST", url, body))
			if waited := time.Since(began); !errors.Is(err, tc.want) || waited < short {
				t.Errorf("got %v after %v, want %v after %v", err, waited, tc.want, short)
			}
			if body.closes != 1 {
				t.Errorf("the request's body was closed %d times", body.closes)
			}
			expectPermit(t, q, "while the first request goes on", false)
		})
	}
}
