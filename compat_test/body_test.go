package compat_test

import (
	"compress/gzip"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"
)

// withBody opens a GET and hands its body to use. A second GET then shows
// whether the connection was kept.
func withBody(use func(*session, io.ReadCloser)) func(*session) {
	return func(s *session) {
		resp := s.open(s.request("GET", nil))
		defer resp.Body.Close()
		use(s, resp.Body)
		s.get()
	}
}

func reads(sizes ...int) func(*session) {
	return withBody(func(s *session, body io.ReadCloser) {
		for _, size := range sizes {
			s.read(body, size)
		}
	})
}

// readsEachPart makes one Read for each part of answerInParts.
func readsEachPart(parts int) func(*session) {
	return withBody(func(s *session, body io.ReadCloser) {
		s.read(body, 64)
		for range parts - 1 {
			s.signalServer()
			s.read(body, 64)
		}
	})
}

func closeAndRead(s *session, body io.ReadCloser) {
	s.note("close: %v, again: %v", body.Close(), body.Close())
	s.read(body, 1)
}

func TestReadAndCloseAreTheSame(t *testing.T) {
	const readOnClosed = `read "": http: read on closed response body []`
	compare(t, []scenario{
		{name: "the last bytes bring EOF", act: reads(1, 1, 1), shows: `read "o": no error` + "\n" + `read "k": EOF [==EOF]…read "": EOF…` + reused},
		{name: "an empty Read", act: reads(0, 2, 0), shows: `read "": no error…` + reused},
		{name: "so does the last chunk", serve: answer(chunkedHead + chunk("ok") + lastChunk), act: reads(64), shows: `read "ok": EOF…` + reused},
		{name: "and the last bytes of a stream", serve: answerInParts(halfOfTen, "56789"), act: readsEachPart(2), shows: `read "56789": EOF…` + reused},
		{name: "data waits for no framing", serve: answerInParts(chunkedHead+"2\r\nab", "\r\n2\r\ncd\r\n1", "\r\ne\r\n", lastChunk), act: readsEachPart(4),
			shows: `read "ab": no error…read "cd": no error…read "e": no error…read "": EOF…` + reused},
		{name: "a JSON decoder frees the connection", serve: answer(sized(status200, `{"a":1}`)), shows: reused,
			act: withBody(func(s *session, body io.ReadCloser) { s.note("%v", json.NewDecoder(body).Decode(new(map[string]int))) })},
		{name: "an error sticks", serve: onFirstConn(answerAndClose(halfOfTen)), act: reads(5, 5, 5),
			shows: `read "": unexpected EOF [==ErrUnexpectedEOF]` + "\n" + `read "": unexpected EOF…` + notReused},
		{name: "Close gives up an unfinished body", serve: stallAfter(halfOfTen), act: withBody(closeAndRead), shows: "close: <nil>, again: <nil>\n" + readOnClosed + "…" + notReused},
		{name: "Read after EOF and Close", shows: readOnClosed + "…" + reused, act: withBody(func(s *session, body io.ReadCloser) {
			s.read(body, 2)
			closeAndRead(s, body)
		})},
		{name: "no body reads EOF after Close", serve: answer(sized(status200, "")), act: withBody(closeAndRead), shows: `read "": EOF`},
		{name: "a late Close spares the next request", serve: answerAgainInParts, act: closeLate, shows: `body "0123456789": no error…` + reused},
		{name: "Body may be replaced", shows: reused, act: func(s *session) {
			resp := s.open(s.request("GET", nil))
			body := resp.Body
			resp.Body = nil
			s.read(body, 2)
			s.get()
		}},
	})
}

func answerAgainInParts(p *peer) {
	p.Request()
	p.Send(sized(status200, "ok"))
	answerInParts(halfOfTen, "56789")(p)
}

func closeLate(s *session) {
	first := s.open(s.request("GET", nil))
	s.read(first.Body, 2)
	second := s.open(s.request("GET", nil))
	closeAndRead(s, first.Body)
	s.signalServer()
	s.finish(second)
}

func gzipped(text string) string {
	var out strings.Builder
	w := gzip.NewWriter(&out)
	io.WriteString(w, text)
	w.Close()
	return out.String()
}

func TestGzipIsTheSame(t *testing.T) {
	const (
		gzipHead = status200 + "Content-Encoding: gzip\r\n"
		decoded  = "length=-1…uncompressed=true…header=map[] …" + gotOK + "…" + reused
		asSent   = `uncompressed=false…"Content-Encoding"…body "\x1f\x8b`
	)
	ok := gzipped("ok")
	labelled := func(label, shows string) scenario {
		return reply(label, sized(status200+"Content-Encoding: "+label+"\r\n", ok), shows)
	}
	asking := func(name, shows string, edits ...edit) scenario {
		return scenario{name: name, serve: answer(sized(gzipHead, ok)), act: twice("GET", nil, edits...), shows: shows}
	}
	compare(t, []scenario{
		labelled("gzip", decoded),
		labelled("GZip", decoded),
		labelled("x-gzip", asSent),
		labelled("gzip, identity", asSent),
		reply("only the first value counts", sized(gzipHead+"Content-Encoding: br\r\n", ok), decoded),
		reply("chunked, with trailers", gzipHead+"Transfer-Encoding: chunked\r\n\r\n"+chunk(ok[:5])+chunk(ok[5:])+"0\r\nA: 1\r\n\r\n", gotOK+`; trailer=map["A":["1"]]…`+reused),
		lastReply("until close", gzipHead+"\r\n"+ok, "uncompressed=true…"+gotOK),
		reply("two members", sized(gzipHead, gzipped("o")+gzipped("k")), decoded),
		reply("one layer only", sized(gzipHead, gzipped(ok)), `uncompressed=true…body "\x1f\x8b`),
		reply("large", sized(gzipHead, gzipped(strings.Repeat("x", 1<<20))), "<1048576 bytes in all…no error…"+reused),
		reply("length 0 is left alone", sized(gzipHead, ""), `uncompressed=false…"Content-Encoding"`),
		reply("304 is left alone", "HTTP/1.1 304 Same\r\nContent-Encoding: gzip\r\n\r\n", `uncompressed=false…"Content-Encoding"`),
		reply("empty chunked", gzipHead+"Transfer-Encoding: chunked\r\n\r\n"+lastChunk, `uncompressed=true…body "": no error`),
		reply("cut stream", sized(gzipHead, ok[:len(ok)-3]), "[==ErrUnexpectedEOF]"),
		lastReply("cut connection", gzipHead+"Content-Length: 99\r\n\r\n"+ok[:12], "[==ErrUnexpectedEOF]"),
		reply("bad checksum", sized(gzipHead, ok[:len(ok)-8]+"12345678"), "[==gzip.ErrChecksum]"),
		reply("bytes after the stream", sized(gzipHead, ok+"0123456789"), `body "ok": gzip: invalid header`),
		{name: "not gzip, and that sticks", serve: answer(sized(gzipHead, "0123456789")), act: reads(9, 9), shows: "[==gzip.ErrHeader]\n" + `read "": gzip: invalid header`},
		{name: "Read after Close", serve: stallAfter(gzipHead + "Content-Length: 99\r\n\r\n"), act: withBody(closeAndRead), shows: "read on closed response body"},
		{name: "the head does not wait for it", serve: answerInParts(gzipHead+"Transfer-Encoding: chunked\r\n\r\n", chunk(ok)+lastChunk), shows: `received "ok"`, act: func(s *session) {
			resp := s.open(s.request("GET", nil))
			s.signalServer()
			s.readFull(resp.Body, 2)
			s.finish(resp)
		}},
		asking("the caller asked", asSent, field("Accept-Encoding", "gzip")),
		asking("a range", asSent+"…Range: bytes=0-\r\n\r\n", field("Range", "bytes=0-")),
		asking("an empty Accept-Encoding", decoded+"…Accept-Encoding: \r\nAccept-Encoding: gzip", field("Accept-Encoding", "")),
		asking("a lower-case one", decoded+"…accept-encoding: br\r\nAccept-Encoding: gzip", field("accept-encoding", "br")),
		{name: "HEAD", serve: answer(gzipHead + "\r\n"), act: twice("HEAD", nil), shows: "uncompressed=false…Go-http-client/1.1\r\n\r\n"},
		{name: "disabled", tune: func(t *http.Transport) { t.DisableCompression = true }, serve: answer(sized(gzipHead, ok)), shows: asSent + "…Go-http-client/1.1\r\n\r\n"},
	})
}
