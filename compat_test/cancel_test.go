package compat_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"testing"
	"time"

	"github.com/silkpool/silkpool/internal/test/wait"
)

// interrupt arms a request, and returns what ends it.
type interrupt func(*http.Request) (fire func())

func byContext(cause error) interrupt {
	return func(r *http.Request) func() {
		ctx, cancel := context.WithCancelCause(r.Context())
		under(ctx)(r)
		return func() { cancel(cause) }
	}
}

func byCancelChannel(r *http.Request) func() {
	cancel := make(chan struct{})
	//lint:ignore SA1019 programs still use it, and so does http.Client
	r.Cancel = cancel
	return func() { close(cancel) }
}

// interruptOnSignal sends a request, and ends it when the server says.
func interruptOnSignal(how interrupt, method string, body source) func(*session) {
	return func(s *session) {
		once(method, body, func(r *http.Request) { s.onServerSignal(how(r)) })(s)
	}
}

// interruptBody ends a request that has got half of its body, with nobody reading.
func interruptBody(how interrupt) func(*session) {
	return func(s *session) {
		req := s.request("GET", nil)
		fire := how(req)
		resp := s.open(req)
		s.awaitServer()
		s.readFull(resp.Body, 5)
		fire()
		s.awaitServer()
		s.finish(resp)
	}
}

// interruptDial ends a request whose dialer ignores its context.
func interruptDial(how interrupt) func(*session) {
	return func(s *session) {
		release, req := make(chan struct{}), s.request("POST", stream("abc")(s))
		fire := how(req)
		s.wrap = func(_ *session, c net.Conn) net.Conn {
			fire()
			select {
			case <-release:
			case <-s.hung.Done():
			}
			c.Close()
			return c
		}
		s.fetch(req)
		close(release)
	}
}

func interruptAfterEOF(how interrupt) func(*session) {
	return func(s *session) {
		req := s.request("GET", nil)
		fire := how(req)
		s.fetch(req)
		fire()
		s.get()
	}
}

func signalAfterHead(p *peer) {
	p.Head()
	p.signalClient()
	p.AwaitClose()
}

func TestCancellationIsTheSame(t *testing.T) {
	var scenarios []scenario
	for _, by := range []struct {
		name            string
		how             interrupt
		err, connecting string
	}{
		{"context", byContext(nil), "context canceled [==Canceled]", "context canceled [==Canceled]"},
		{"cause", byContext(errMine), "[==errMine]", "[==errMine]"},
		{"Request.Cancel", byCancelChannel, "net/http: request canceled []", "net/http: request canceled while waiting for connection []"},
	} {
		scenarios = append(scenarios,
			scenario{name: by.name + " in the dial", racy: true, act: interruptDial(by.how), shows: by.connecting + "…closes: 1"},
			scenario{name: by.name + " in the upload", racy: true, serve: signalAfterHead, act: interruptOnSignal(by.how, "POST", endless), shows: by.err + "…closes: 1"},
			scenario{name: by.name + " before the head", serve: stallAfter(""), act: inTurn(interruptOnSignal(by.how, "GET", nil), plainGet), shows: by.err + "…" + gotOK + "…" + notReused},
			scenario{name: by.name + " in the head", racy: true, serve: stallAfter(status200), act: interruptOnSignal(by.how, "GET", nil), shows: by.err},
			scenario{name: by.name + " in the body", serve: stallAfter(halfOfTen), act: interruptBody(by.how), shows: `received "01234"…` + by.err},
			scenario{name: by.name + " after EOF", act: interruptAfterEOF(by.how), shows: reused},
		)
	}
	compareOn(t, len(links), scenarios)
}

type contextKey struct{}

func TestDialContextIsTheSame(t *testing.T) {
	compare(t, []scenario{{
		name: "it has the request's values but not its end",
		tune: dialWith(func(ctx context.Context, dial dialer) (net.Conn, error) {
			ctx.Value(contextKey{}).(chan context.Context) <- ctx
			return dial()
		}),
		act: func(s *session) {
			dialed := make(chan context.Context, 1)
			ctx, cancel := context.WithTimeout(context.WithValue(s.ctx, contextKey{}, dialed), time.Hour)
			s.get(under(ctx))
			cancel()
			dialCtx := wait.Receive(s.t, dialed)
			_, hasDeadline := dialCtx.Deadline()
			s.note("deadline: %t, ended: %v", hasDeadline, dialCtx.Err())
		},
		shows: "deadline: false, ended: <nil>",
	}})
}

// brief is a timeout that is meant to expire.
const brief = 30 * time.Millisecond

// do is fetch through an http.Client.
func (s *session) do(timeout time.Duration, req *http.Request) {
	resp, err := (&http.Client{Transport: s.transport, Timeout: timeout}).Do(req)
	if err != nil {
		s.note("failed: %s", describeError(err))
		return
	}
	s.note("%s", describeHead(resp))
	s.finish(resp)
}

func TestTimeoutsAreTheSame(t *testing.T) {
	const expired = "DeadlineExceeded timeout temporary"
	headerTimeout := func(t *http.Transport) { t.ResponseHeaderTimeout = brief }
	withDeadline := func(s *session) {
		ctx, cancel := context.WithTimeout(s.ctx, brief)
		defer cancel()
		s.get(under(ctx))
	}
	client := func(timeout time.Duration) func(*session) {
		return func(s *session) { s.do(timeout, s.request("GET", nil)) }
	}
	clientWithMargin := func(s *session) { client(s.margin)(s) }
	// A first request keeps the dial, and its cost on a busy machine, out of the timed one.
	compare(t, []scenario{
		{name: "deadline", racy: true, serve: stallSecond(""), act: inTurn(plainGet, withDeadline), shows: "[==" + expired},
		{name: "ResponseHeaderTimeout", tune: headerTimeout, serve: stallAfter(""), act: plainGet, shows: "timeout awaiting response headers [is:" + expired},
		{name: "ResponseHeaderTimeout outlasts a 1xx", racy: true, tune: headerTimeout, serve: stallAfter(earlyHints), act: plainGet, shows: "timeout awaiting response headers"},
		{name: "ResponseHeaderTimeout spares the upload and the body", tune: headerTimeout,
			racy: true, serve: echo, act: slowBothWays, shows: `body "late": no error`},
		{name: "Client.Timeout before the head", racy: true, rerun: true, serve: stallSecond(""), act: inTurn(plainGet, client(brief)),
			shows: "(Client.Timeout exceeded while awaiting headers) [is:" + expired + " type:*url.Error"},
		{name: "Client.Timeout in the body", racy: true, rerun: true, serve: stallSecond(halfOfTen), act: inTurn(plainGet, clientWithMargin),
			shows: `body "01234"…(Client.Timeout or context cancellation while reading body) [is:` + expired},
		{name: "Client.Timeout that does not expire", act: inTurn(client(time.Hour), client(time.Hour)), shows: gotOK + "…" + reused},
		{name: "Request.Cancel under Client.Timeout", serve: stallAfter(""), shows: "net/http: request canceled [type:*url.Error]", act: func(s *session) {
			req := s.request("GET", nil)
			s.onServerSignal(byCancelChannel(req))
			s.do(time.Hour, req)
		}},
		{name: "the dialer's deadline survives reuse", needs: fixedReadDeadline, racy: true, rerun: true, serve: stallSecond(halfOfTen), act: outlastOwnDeadline,
			shows: "is:os.ErrDeadlineExceeded timeout"},
	})
}

// slowBothWays lets more than a brief timeout pass in mid-exchange.
func slowBothWays(s *session) {
	body, feed := io.Pipe()
	resp := s.open(s.request("POST", body))
	time.AfterFunc(2*brief, func() {
		io.WriteString(feed, "late")
		feed.Close()
	})
	s.finish(resp)
}

// outlastOwnDeadline gives the first connection a read deadline as it is first
// used. A second request stalls on it, until that deadline or for twice as long.
func outlastOwnDeadline(s *session) {
	s.get(hooks(&httptrace.ClientTrace{GotConn: func(info httptrace.GotConnInfo) {
		info.Conn.SetReadDeadline(time.Now().Add(s.margin))
	}}))
	ctx, cancel := context.WithTimeoutCause(s.ctx, 2*s.margin, errMine)
	defer cancel()
	s.get(under(ctx))
}
