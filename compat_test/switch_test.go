package compat_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"strings"
	"testing"

	"github.com/silkpool/silkpool/internal/test/wiretest"
)

const (
	earlyHints = "HTTP/1.1 103 Early Hints\r\nLink: </a.css>\r\n\r\n"
	switching  = "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n"
)

func on1xx(result error) edit {
	return hooks(&httptrace.ClientTrace{Got1xxResponse: func(int, textproto.MIMEHeader) error { return result }})
}

func TestInformationalResponsesAreTheSame(t *testing.T) {
	smallLimit := func(t *http.Transport) { t.MaxResponseHeaderBytes = 5000 }
	manyHints := answer(strings.Repeat(earlyHints, 300) + wiretest.OK)
	compare(t, []scenario{
		reply("unasked 100", continueHead+wiretest.OK, gotOK+"…"+reused),
		reply("their fields stay apart", earlyHints+"HTTP/1.1 199 Odd\r\nA: b\r\n\r\n"+wiretest.OK, `header=map["Content-Length":["2"]]…`+reused),
		reply("a length frames nothing", "HTTP/1.1 102 Busy\r\nContent-Length: 5\r\n\r\n"+wiretest.OK, gotOK+"…"+reused),
		{name: "they share the head's limit", tune: smallLimit, serve: manyHints, racy: true, shows: "exceeded 5000 bytes"},
		{name: "a hook renews the limit", tune: smallLimit, serve: manyHints, act: twice("GET", nil, on1xx(nil)), shows: gotOK + "…" + reused},
		{name: "a hook can refuse", racy: true, serve: answer(earlyHints), act: twice("GET", nil, on1xx(errMine)), shows: broken + "…[is:errMine]…" + notReused},
	})
}

func askUpgrade(r *http.Request) {
	r.Header.Set("Connection", "Upgrade")
	r.Header.Set("Upgrade", "echo")
}

// echoAfter answers a head with text, then echoes until the client stops writing.
func echoAfter(text string) func(*peer) {
	return onFirstConn(func(p *peer) {
		p.Head()
		p.Send(text)
		io.Copy(p, p.R)
		p.Send("bye")
	})
}

func (s *session) upgrade(edits ...edit) io.ReadWriteCloser {
	stream, ok := s.open(s.request("GET", nil, edits...)).Body.(io.ReadWriteCloser)
	if !ok {
		s.t.Fatal("the body of a 101 is not writable")
	}
	s.t.Cleanup(func() { stream.Close() })
	return stream
}

func TestUpgradesAreTheSame(t *testing.T) {
	talk := func(edits ...edit) func(*session) {
		return func(s *session) {
			stream := s.upgrade(edits...)
			s.readFull(stream, len("hello"))
			s.pingPong(stream, stream)
			s.note("close: %s", describeError(stream.Close()))
		}
	}
	const talked = `writable=true…received "hello"…received "ping 2"`
	compare(t, []scenario{
		{name: "bytes behind the head come first", serve: echoAfter(switching + "hello"), act: talk(askUpgrade), shows: talked},
		{name: "after a 1xx", serve: echoAfter(earlyHints + switching + "hello"), act: talk(askUpgrade), shows: talked},
		{name: "on a reused connection", act: inTurn(plainGet, talk(askUpgrade)), shows: talked + "…" + reused, serve: func(p *peer) {
			p.Request()
			p.Send(wiretest.OK)
			echoAfter(switching + "hello")(p)
		}},
		reply("no Upgrade field", "HTTP/1.1 101 Switching\r\nConnection: Upgrade\r\n\r\n", "writable=false…"+notReused),
		reply("no Connection field", "HTTP/1.1 101 Switching\r\nUpgrade: echo\r\n\r\n", "writable=false…"+notReused),
		{name: "refused", act: twice("GET", nil, askUpgrade), shows: "writable=false…" + reused},
		{name: "outlives its context", serve: echoAfter(switching), shows: `received "ping 2"`, act: func(s *session) {
			ctx, cancel := context.WithCancel(s.ctx)
			stream := s.upgrade(askUpgrade, under(ctx))
			cancel()
			s.pingPong(stream, stream)
			stream.Close()
		}},
		{name: "leaves the limit", tune: func(t *http.Transport) { t.MaxConnsPerHost = 1 }, serve: echoAfter(switching), shows: gotOK + "…" + notReused, act: func(s *session) {
			defer s.upgrade(askUpgrade).Close()
			s.get()
		}},
		{name: "CloseWrite", serve: echoAfter(switching), shows: "CloseWrite: ", act: func(s *session) {
			stream := s.upgrade(askUpgrade)
			defer stream.Close()
			err := stream.(interface{ CloseWrite() error }).CloseWrite()
			s.note("CloseWrite: %s", describeError(err))
			if err == nil {
				s.readFull(stream, len("bye"))
			}
		}},
	})
}

func TestConnectThroughRoundTripIsTheSame(t *testing.T) {
	tunnel := func(p *peer) {
		p.Head()
		p.Send(status200 + "\r\n")
		io.CopyN(p, p.R, 3*int64(len("ping 0")))
		p.awaitClient()
	}
	connect := func(name, target string, edits ...edit) scenario {
		return scenario{name: name, serve: answerAndClose(status200 + "\r\nok"), act: once("CONNECT", nil, edits...),
			shows: gotOK + "…wire: CONNECT " + target + " HTTP/1.1\r\n…dialed tcp origin.test:"}
	}
	compare(t, []scenario{
		connect("to the URL's host", "origin.test", path("")),
		connect("to Request.Host", "far.test:22", path(""), hostField("far.test:22")),
		connect("to Opaque", "far.test:23", path(""), opaque("far.test:23")),
		connect("with a path", "/rpc", path("/rpc")),
		{name: "both ways", racy: true, serve: tunnel, act: converse("CONNECT", (*session).signalServer, path("")), shows: `writable=false…received "ping 2"`},
		{name: "refused", serve: answer(sized("HTTP/1.1 403 No\r\nConnection: close\r\n", "ok")), act: once("CONNECT", nil, path("")), shows: "response 403…" + gotOK},
		{name: "with a path, framing counts", serve: answer(sized(status200+"Connection: close\r\n", "ok")), act: once("CONNECT", nil, path("/rpc")), shows: "length=2…" + gotOK},
	})
}
