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

	"github.com/silkpool/silkpool/internal/test/wiretest"
)

const halfSent = "HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\nok"

// onePlace returns a queue in which a lost place shows at once. A place that is
// given back twice makes the semaphore panic.
func onePlace(t *testing.T, maxWait time.Duration) *queue {
	q := newQueue(1, maxWait)
	t.Cleanup(q.CloseIdleConnections)
	return q
}

func expectPlace(t *testing.T, q *queue, when string, wantFree bool) {
	t.Helper()
	free := q.places.TryAcquire(1)
	if free {
		q.places.Release(1)
	}
	if free != wantFree {
		t.Errorf("%s: the place is free: %t, want %t", when, free, wantFree)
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

func TestThePlaceIsGivenBackOnceWhenTheBodyEnds(t *testing.T) {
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
			q := onePlace(t, time.Minute)
			url := wiretest.Serve(t, tc.script).URL
			first := send(t, q, newRequest(t.Context(), t, "GET", url, nil))
			expectPlace(t, q, "before the end", false)
			if err := tc.end(first.Body); !errors.Is(err, tc.want) {
				t.Errorf("the body ended with %v, want %v", err, tc.want)
			}
			expectPlace(t, q, "after the end", true)

			send(t, q, newRequest(t.Context(), t, "GET", url, nil))
			readAll(first.Body)
			first.Body.Close()
			expectPlace(t, q, "after the first body ended again, under a second request", false)
		})
	}
}

func TestAnEmptyBodyHoldsNoPlace(t *testing.T) {
	for name, tc := range map[string]struct{ method, reply string }{
		"204":      {"GET", "HTTP/1.1 204 No Content\r\n\r\n"},
		"length 0": {"GET", "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"},
		"HEAD":     {"HEAD", "HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\n"},
	} {
		q := onePlace(t, time.Minute)
		send(t, q, newRequest(t.Context(), t, tc.method, wiretest.Serve(t, wiretest.Reply(tc.reply)).URL, nil))
		expectPlace(t, q, name, true)
	}
}

func TestAFailedRequestHoldsNoPlace(t *testing.T) {
	q := onePlace(t, time.Minute)
	server := wiretest.Serve(t, func(c *wiretest.Conn) { c.Request() })
	if _, err := q.RoundTrip(newRequest(t.Context(), t, "GET", server.URL, nil)); err == nil {
		t.Fatal("the server hung up, and there was no error")
	}
	expectPlace(t, q, "after the error", true)
}

func TestAPanicHoldsNoPlace(t *testing.T) {
	q := onePlace(t, time.Minute)
	server := wiretest.Serve(t, wiretest.Reply(wiretest.OK))
	ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{
		GotConn: func(httptrace.GotConnInfo) { panic("hook") },
	})
	defer func() {
		if got := recover(); got != "hook" {
			t.Errorf("recovered %v, want the hook's panic", got)
		}
		expectPlace(t, q, "after the panic", true)
	}()
	q.RoundTrip(newRequest(ctx, t, "GET", server.URL, nil))
}

func TestAnUpgradedBodyIsWritableAndHoldsNoPlace(t *testing.T) {
	q := onePlace(t, time.Minute)
	server := wiretest.Serve(t, func(c *wiretest.Conn) {
		c.Request()
		c.Send("HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n")
		line, _ := c.R.ReadString('\n')
		c.Send(line)
	})
	req := newRequest(t.Context(), t, "GET", server.URL, nil)
	req.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {"echo"}}
	conn, ok := send(t, q, req).Body.(io.ReadWriter)
	if !ok {
		t.Fatal("the body is not writable")
	}
	expectPlace(t, q, "after the upgrade", true)
	io.WriteString(conn, "ping\n")
	if echo, err := io.ReadAll(conn); string(echo) != "ping\n" {
		t.Errorf("read %q, %v", echo, err)
	}
}

type closeSpy struct {
	io.Reader
	closes int
}

func (s *closeSpy) Close() error {
	s.closes++
	return nil
}

func TestARequestThatGivesUpWaitingHasItsBodyClosed(t *testing.T) {
	const short, long = 100 * time.Millisecond, time.Hour
	for name, tc := range map[string]struct {
		maxWait, deadline time.Duration
		want              error
	}{
		"the queue's bound":     {short, long, errNoPlace},
		"the caller's deadline": {long, short, context.DeadlineExceeded},
	} {
		t.Run(name, func(t *testing.T) {
			q := onePlace(t, tc.maxWait)
			url := wiretest.Serve(t, wiretest.Reply(halfSent)).URL
			send(t, q, newRequest(t.Context(), t, "GET", url, nil))

			began := time.Now()
			ctx, cancel := context.WithTimeout(t.Context(), tc.deadline)
			defer cancel()
			body := &closeSpy{Reader: strings.NewReader("order")}
			_, err := q.RoundTrip(newRequest(ctx, t, "POST", url, body))
			if waited := time.Since(began); !errors.Is(err, tc.want) || waited < short {
				t.Errorf("got %v after %v, want %v after %v", err, waited, tc.want, short)
			}
			if body.closes != 1 {
				t.Errorf("the request's body was closed %d times", body.closes)
			}
			expectPlace(t, q, "while the first request goes on", false)
		})
	}
}
