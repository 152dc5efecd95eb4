package compat_test

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"net/http/httputil"
	"net/textproto"
	"net/url"
	"testing"

	"github.com/silkpool/silkpool/internal/test/wiretest"
)

// throughReverseProxy puts an httputil.ReverseProxy on the transport under test,
// and lets act talk to that by way of net/http.
func throughReverseProxy(act func(*session)) func(*session) {
	return func(s *session) {
		backend, err := url.Parse(s.origin)
		if err != nil {
			s.t.Fatal(err)
		}
		front := httptest.NewServer(&httputil.ReverseProxy{
			Transport: s.transport,
			Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(backend) },
			ErrorLog:  log.New(io.Discard, "", 0),
		})
		defer front.Close()
		underTest := s.transport
		defer func() { s.transport = underTest }()
		s.transport, s.origin = front.Client().Transport.(*http.Transport), front.URL
		act(s)
	}
}

func TestReverseProxyIsTheSame(t *testing.T) {
	proxy := func(name string, serve func(*peer), act func(*session), shows string) scenario {
		return scenario{name: name, racy: true, serve: serve, act: throughReverseProxy(act), shows: shows}
	}
	// Without a type, ReverseProxy's first flush races its server's sniffing.
	const typed = status200 + "Content-Type: text/plain\r\n"
	const events = status200 + "Content-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
	note1xx := func(s *session) {
		s.get(hooks(&httptrace.ClientTrace{Got1xxResponse: func(code int, header textproto.MIMEHeader) error {
			s.note("got %d %q", code, header)
			return nil
		}}))
	}
	talk := func(s *session) {
		stream := s.upgrade(askUpgrade)
		defer stream.Close()
		s.readFull(stream, len("hello"))
		s.pingPong(stream, stream)
	}
	leave := func(s *session) {
		resp := s.open(s.request("GET", nil))
		s.awaitServer()
		s.readFull(resp.Body, len("data: 1\n\n"))
		resp.Body.Close()
		s.awaitServer()
	}
	upload := proxy("upload", nil, twice("POST", inMemory("abc")), gotOK+"…"+reused+"…\r\n\r\nabcPOST")
	upload.racy = false
	compare(t, []scenario{
		upload,
		proxy("trailers", answer(typed+"Transfer-Encoding: chunked\r\nTrailer: A\r\n\r\n"+chunk("ok")+"0\r\nA: 1\r\nB: 2\r\n\r\n"), twice("GET", nil),
			`trailer=map["A":[]]…`+gotOK+`; trailer=map["A":["1"] "B":["2"]]…`+reused),
		proxy("1xx", answer(earlyHints+"HTTP/1.1 102 Busy\r\n\r\n"+wiretest.OK), note1xx, `got 103 map["Link":["</a.css>"]]`+"\ngot 102 map[]\n…"+gotOK),
		proxy("event stream", answerInParts(events+chunk("data: 1\n\n"), chunk("data: 2\n\n"), lastChunk), readsEachPart(3),
			`read "data: 1\n\n": no error…read "data: 2\n\n": no error…read "": EOF…`+reused),
		proxy("a listener that leaves frees the backend", stallAfter(events+chunk("data: 1\n\n")), leave, `received "data: 1\n\n"`),
		proxy("upgrade", echoAfter(switching+"hello"), talk, `response 101…received "hello"…received "ping 2"…Upgrade: echo`),
		proxy("gzip passes through", answer(sized(typed+"Content-Encoding: gzip\r\n", gzipped("ok"))), plainGet, "uncompressed=true…"+gotOK),
		proxy("a cut body stays cut", answerAndClose(events+chunk("ok")), plainGet, `body "ok": unexpected EOF`),
		proxy("a broken backend gives 502", answerAndClose("nonsense\r\n"), plainGet, "response 502"),
	})
}
