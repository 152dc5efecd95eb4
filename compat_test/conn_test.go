package compat_test

import (
	"context"
	"net"
	"net/http"
	"net/http/httptrace"
	"testing"

	"github.com/silkpool/silkpool/internal/test/wait"
	"github.com/silkpool/silkpool/internal/test/wiretest"
)

// refusingAddr returns an address that refuses connections, and that nobody else
// can take: the near end of a connection.
func refusingAddr(t *testing.T) string {
	c, err := net.Dial("tcp", wiretest.Listen(t).Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { c.Close() })
	return c.LocalAddr().String()
}

func ownDialer(t *http.Transport) { t.DialContext, t.DialTLSContext = nil, nil }

func TestDialsAreTheSame(t *testing.T) {
	compare(t, []scenario{
		{name: "refused", tune: ownDialer, act: func(s *session) { s.get(urlHost(refusingAddr(s.t))) }, shows: "failed: dial tcp *…type:*net.OpError"},
		{name: "bad port", tune: ownDialer, act: once("GET", nil, urlHost("127.0.0.1:99999")), shows: "invalid port…type:*net.OpError"},
		{name: "the dialer's error", tune: dialWith(failToDial), shows: "[==errMine]"},
		{name: "neither connection nor error", tune: dialWith(func(context.Context, dialer) (net.Conn, error) { return nil, nil }), shows: "net/http: Transport.Dial…returned (nil, nil)"},
		{name: "a cancel does not reach the dialer", act: cancelDial, shows: "dial ended: false",
			tune: dialWith(func(ctx context.Context, _ dialer) (net.Conn, error) {
				ctx.Value(contextKey{}).(func(context.Context))(ctx)
				return nil, errMine
			})},
		{name: "the older Dial", tune: useOlderDial, shows: gotOK + "…" + reused},
	})
}

type dialFunc = func(ctx context.Context, network, addr string) (net.Conn, error)

func useOlderDial(t *http.Transport) {
	older := func(dial dialFunc) func(network, addr string) (net.Conn, error) {
		if dial == nil {
			return nil
		}
		return func(network, addr string) (net.Conn, error) { return dial(context.Background(), network, addr) }
	}
	//lint:ignore SA1019 the programs being migrated still set them
	t.Dial, t.DialTLS = older(t.DialContext), older(t.DialTLSContext)
	t.DialContext, t.DialTLSContext = nil, nil
}

func cancelDial(s *session) {
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	dialing, returned := make(chan context.Context, 1), make(chan struct{})
	s.get(under(context.WithValue(ctx, contextKey{}, func(dialCtx context.Context) {
		dialing <- dialCtx
		cancel()
		select {
		case <-returned:
		case <-s.hung.Done():
		}
	})))
	s.note("dial ended: %t", wait.Receive(s.t, dialing).Err() != nil)
	close(returned)
}

func TestIdleConnectionsAreTheSame(t *testing.T) {
	compare(t, []scenario{
		{name: "CloseIdleConnections", act: inTurn(plainGet, func(s *session) { s.transport.CloseIdleConnections() }, plainGet, plainGet), shows: notReused},
		{name: "the last one returned goes first", serve: numberConnections, act: returnTwoThenGet, shows: `body "1"…body "2"…body "2"…` + notReused},
		{name: "bytes after the response", racy: true, serve: answer(wiretest.OK + "HTTP/1.1 408 Timeout\r\n\r\n"), shows: gotOK + "…" + gotOK + "…" + notReused},
		// A read in the background, as behind a wrapper, needs a pause to see the close.
		{name: "closed by the server", needs: peekable, racy: true, act: inTurn(plainGet, (*session).awaitServer, plainGet), shows: gotOK + "…" + gotOK + "…" + notReused,
			serve: onFirstConn(func(p *peer) {
				answerAndClose(wiretest.OK)(p)
				p.Close()
				p.signalClient()
			})},
	})
}

// numberConnections answers with the connection's number, holding it back until the client signals.
func numberConnections(p *peer) {
	for p.Request() != nil {
		p.Send(status200 + "Content-Length: 1\r\n\r\n")
		p.awaitClient()
		p.Send(string(rune('0' + p.N)))
	}
}

func returnTwoThenGet(s *session) {
	first, second := s.open(s.request("GET", nil)), s.open(s.request("GET", nil))
	for range 3 {
		s.signalServer()
	}
	s.finish(first)
	s.finish(second)
	s.get()
}

func TestTraceEventsComeInTheSameOrder(t *testing.T) {
	// In one journal with the caller's own notes, so that all order counts.
	inline := func(edits ...edit) func(*session) {
		return func(s *session) { s.get(append(edits, hooks(traceInto(&s.notes, &s.notes)))...) }
	}
	compare(t, []scenario{
		{name: "no body", needs: tcp, serve: answer(earlyHints + sized(status200, "")), act: inTurn(inline(), inline()),
			shows: "GetConn…ConnectStart…ConnectDone…GotConn…reused=false…WroteHeaderField Host…WroteHeaders\nWroteRequest…GotFirstResponseByte\nGot1xxResponse 103…" +
				"PutIdleConn kept=true\nresponse…GetConn…reused=true wasIdle=true"},
		{name: "streamed body", serve: answerInParts(halfOfTen, "56789"), shows: "GotFirstResponseByte\nresponse…PutIdleConn kept=true\nbody", act: func(s *session) {
			resp := s.open(s.request("GET", nil, hooks(traceInto(&s.notes, &s.notes))))
			s.signalServer()
			s.finish(resp)
		}},
		{name: "closing", act: inline(closing), shows: "GotFirstResponseByte\nresponse"},
		{name: "no hooks set", act: twice("POST", stream("abc"), hooks(&httptrace.ClientTrace{})), shows: gotOK + "…" + reused},
		{name: "a hook sends a request", racy: true, shows: gotOK + "…" + gotOK + "…" + notReused, act: func(s *session) {
			s.get(hooks(&httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { s.get() }}))
		}},
		{name: "name lookup", needs: bareSocket, tune: ownDialer, shows: "DNSStart localhost\nDNSDone: <nil>\nresponse 200", act: func(s *session) {
			_, port, _ := net.SplitHostPort(s.listener.Addr().String())
			s.dials.Add(1)
			s.get(under(context.Background()), urlHost("localhost:"+port), hostField("localhost"), hooks(&httptrace.ClientTrace{
				DNSStart: func(info httptrace.DNSStartInfo) { s.note("DNSStart %s", info.Host) },
				DNSDone:  func(info httptrace.DNSDoneInfo) { s.note("DNSDone: %v", info.Err) },
			}))
		}},
	})
}

func TestRedirectsAreTheSame(t *testing.T) {
	redirect := func(status, shows string) scenario {
		return scenario{name: status, shows: gotOK + "…" + reused + "…" + shows,
			act: func(s *session) { s.do(0, s.request("POST", inMemory("abc")(s))) },
			serve: func(p *peer) {
				answerAndClose(sized("HTTP/1.1 "+status+"\r\nLocation: /next\r\n", "moved"))(p)
				answerOK(p)
			}}
	}
	compare(t, []scenario{redirect("303", "abcGET /next"), redirect("307", "abcPOST /next…abc<end>"), redirect("308", "abcPOST /next…abc<end>")})
}
