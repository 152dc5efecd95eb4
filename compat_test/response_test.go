package compat_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/silkpool/silkpool/internal/test/wiretest"
)

// reply is two GETs that each get text, with the connection left open.
func reply(name, text, shows string) scenario {
	return scenario{name: name, serve: answer(text), shows: shows}
}

// lastReply is two GETs that each get text and then a close.
func lastReply(name, text, shows string) scenario {
	return scenario{name: name, serve: answerAndClose(text), shows: shows}
}

func TestResponseHeadsAreTheSame(t *testing.T) {
	status := func(line, shows string) scenario { return reply(line, sized(line+"\r\n", "ok"), shows+"…"+reused) }
	fields := func(name, lines, shows string) scenario { return reply(name, sized(status200+lines, "ok"), shows) }
	compare(t, []scenario{
		status("HTTP/1.1 200", `200 "200"`),
		status("HTTP/1.1 200 ", `200 "200 "`),
		status("HTTP/1.1   404  Not  Here", `404 "404  Not  Here"`),
		status("HTTP/1.1 999 \x01é", "response 999"),
		status("HTTP/1.1 205 Reset", gotOK),
		status("HTTP/1.1 408 Timeout", "response 408"),
		reply("status below 100", sized("HTTP/1.1 +20 Odd\r\n", "ok"), "response 20 …"+notReused),
		reply("bare LF", "HTTP/1.1 200 OK\nContent-Length: 2\n\nok", gotOK+"…"+reused),
		fields("canonical keys", "x-ONE: 1\r\nX-two:2\r\nx-one:\t3 \r\n", `"X-One":["1" "3"] "X-Two":["2"]`),
		fields("empty and high values", "A:\r\nB: \xff\r\n", `"A":[""] "B":["\xff"]`),
		fields("folded", "A: 1\r\n  2\r\n\t3\r\n", `"A":["1 2 3"]`),
		fields("many fields", strings.Repeat("Set-Cookie: a=b\r\n", 2000), gotOK+"…"+reused),
		fields("equal lengths collapse", "Content-Length: 2\r\n", `"Content-Length":["2"]`),
		fields("Pragma", "Pragma: no-cache\r\n", `"Cache-Control":["no-cache"]`),
		fields("Pragma with Cache-Control", "Pragma: no-cache\r\nCache-Control: private\r\n", `"Cache-Control":["private"]`),
		fields("close removes the field", "Connection: x, CLOSE\r\n", `close=true…header=map["Content-Length":["2"]]…`+notReused),
		fields("Trailer without chunks stays", "Trailer: A\r\n", `"Trailer":["A"]] trailer=nil`),
		reply("leading zeros", status200+"Content-Length: 002\r\n\r\nok", "length=2 …"+reused),
		reply("1.0", sized("HTTP/1.0 200 OK\r\n", "ok"), "close=true…"+notReused),
		reply("1.0 close stays", sized("HTTP/1.0 200 OK\r\nConnection: close\r\n", "ok"), `"Connection":["close"]`),
		reply("1.0 keep-alive", sized("HTTP/1.0 200 OK\r\nConnection: Keep-Alive\r\n", "ok"), "close=false…"+reused),
		lastReply("until close", status200+"\r\nok", "length=-1…close=true…"+gotOK+"…"+notReused),
		lastReply("space before the colon frames nothing", status200+"Content-Length : 1\r\n\r\nok", `"Content-Length ":["1"]…`+gotOK),
		{name: "header is the caller's", serve: answer(sized(status200+"A: 1\r\nB: 2\r\n", "ok")), act: func(s *session) {
			resp := s.open(s.request("GET", nil))
			s.finish(resp)
			resp.Header.Add("A", "more")
			s.get()
			s.note("kept %q", resp.Header)
		}, shows: `kept map["A":["1" "more"] "B":["2"]`},
	})
}

func TestMalformedHeadsFailTheSame(t *testing.T) {
	bad := func(name, text, shows string) scenario { return lastReply(name, text, "failed: "+broken+shows) }
	fields := func(name, lines, shows string) scenario { return bad(name, status200+lines+"\r\n", shows) }
	limited := func(sc scenario) scenario {
		sc.tune = func(t *http.Transport) { t.MaxResponseHeaderBytes = 100 }
		return sc
	}
	headOf := func(size int) string { return sized(status200+"A: "+strings.Repeat("x", size-43)+"\r\n", "") }
	compare(t, []scenario{
		lastReply("nothing", "", "failed: EOF [==EOF]"),
		{name: "reset", needs: tcp, serve: func(p *peer) { p.Request(); p.reset() }, act: plainGet, shows: "failed: read tcp…type:*net.OpError"},
		bad("not HTTP", "SSH-2.0-Server\r\n", "malformed HTTP response"),
		bad("blank line first", "\r\n"+wiretest.OK, "malformed HTTP response"),
		bad("tab", "HTTP/1.1\t200\r\n\r\n", "malformed HTTP response"),
		bad("ICY", "ICY 200 OK\r\n\r\n", "malformed HTTP version"),
		bad("long version", "HTTP/1.10 200 OK\r\n\r\n", "malformed HTTP version"),
		bad("short code", "HTTP/1.1 20 OK\r\n\r\n", "malformed HTTP status code"),
		bad("negative code", "HTTP/1.1 -20 OK\r\n\r\n", "malformed HTTP status code"),
		bad("cut in the status line", "HTTP/1.1 2", "malformed HTTP status code"),
		bad("cut after the status line", status200, "unexpected EOF"),
		bad("cut in a value", status200+"A: b", "unexpected EOF"),
		bad("cut in a name", status200+"Conte", "malformed MIME header"),
		bad("cut after a 100", continueHead, "unexpected EOF"),
		fields("indented first field", " A: b\r\n", "malformed MIME header initial line"),
		fields("no colon", "A\r\n", "malformed MIME header: missing colon"),
		fields("empty name", ": b\r\n", "malformed MIME header line"),
		fields("bad name", "A(: b\r\n", "malformed MIME header line"),
		fields("NUL", "A: \x00\r\n", "malformed MIME header line"),
		fields("CR", "A: b\rc\r\n", "malformed MIME header line"),
		fields("two lengths", "Content-Length: 1\r\nContent-Length: 01\r\n", "http: message cannot contain multiple"),
		fields("length list", "Content-Length: 1, 1\r\n", "bad Content-Length"),
		fields("signed length", "Content-Length: +1\r\n", "bad Content-Length"),
		fields("huge length", "Content-Length: 9223372036854775808\r\n", "bad Content-Length"),
		fields("empty length", "Content-Length:\r\n", "invalid empty Content-Length"),
		fields("bad length with chunked", "Transfer-Encoding: chunked\r\nContent-Length: x\r\n", "bad Content-Length"),
		bad("bad length on a 304", "HTTP/1.1 304 Same\r\nContent-Length: x\r\n\r\n", "bad Content-Length"),
		fields("coding list", "Transfer-Encoding: gzip, chunked\r\n", "unsupported transfer encoding"),
		fields("identity", "Transfer-Encoding: identity\r\n", "unsupported transfer encoding"),
		fields("two codings", "Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked\r\n", "too many transfer encodings"),
		fields("framing field as a trailer", "Transfer-Encoding: chunked\r\nTrailer: content-length\r\n", "bad trailer key"),
		limited(reply("head at the limit", headOf(100), "response 200…"+reused)),
		limited(bad("head over the limit", headOf(110), "net/http: server response headers exceeded 100 bytes")),
	})
}

func TestResponsesWithoutABodyAreTheSame(t *testing.T) {
	// Nobody reads or closes these bodies.
	empty := func(name, method, text, shows string) scenario {
		send := func(s *session) { s.send(s.request(method, nil)) }
		return scenario{name: name, serve: answer(text), act: inTurn(send, send), shows: shows + "…noBody=true…" + reused}
	}
	compare(t, []scenario{
		empty("length 0", "GET", sized(status200, ""), "length=0"),
		empty("HEAD", "HEAD", status200+"Content-Length: 9\r\n\r\n", "length=9"),
		empty("HEAD without a length", "HEAD", status200+"\r\n", "length=-1"),
		empty("HEAD chunked", "HEAD", chunkedHead, "length=-1"),
		empty("204", "GET", "HTTP/1.1 204 Empty\r\n\r\n", "length=0"),
		empty("204 with length 0", "GET", sized("HTTP/1.1 204 Empty\r\n", ""), "length=0"),
		empty("304 with a length", "GET", "HTTP/1.1 304 Same\r\nContent-Length: 9\r\n\r\n", "length=0"),
		empty("304 chunked", "GET", "HTTP/1.1 304 Same\r\nTransfer-Encoding: chunked\r\n\r\n", "length=0"),
	})
}

func TestChunkedResponsesAreTheSame(t *testing.T) {
	good := func(name, body, shows string) scenario { return reply(name, chunkedHead+body, shows+"…"+reused) }
	bad := func(name, body, shows string) scenario {
		return lastReply(name, chunkedHead+body, shows+"…"+notReused)
	}
	const declaring = status200 + "Transfer-Encoding: Chunked\r\nTrailer: b, A\r\n\r\n"
	ok := chunk("ok")
	longTrailer := reply("trailers beyond the head limit", chunkedHead+ok+"0\r\nA: "+strings.Repeat("x", 5000)+"\r\n\r\n", "suspiciously long trailer")
	longTrailer.tune = func(t *http.Transport) { t.MaxResponseHeaderBytes = 4096 }
	compare(t, []scenario{
		good("two chunks", chunk("o")+chunk("k")+lastChunk, "coding=[chunked]…"+gotOK),
		good("empty", lastChunk, `noBody=false…body "": no error`),
		good("extensions", "2;a=\"b;\x01\r\nok\r\n0;c\r\n\r\n", gotOK),
		good("padded size", "0000000000000002 \t\r\nok\r\n"+lastChunk, gotOK),
		good("one-byte chunks", strings.Repeat(chunk("x"), 10_000)+lastChunk, "<10000 bytes in all…no error"),
		good("large chunk", chunk(strings.Repeat("x", 200_000))+lastChunk, "<200000 bytes in all…no error"),
		good("undeclared trailers", ok+"0\r\na: 1\r\nContent-Length: 9\r\n\r\n", `trailer=nil…trailer=map["A":["1"] "Content-Length":["9"]]`),
		reply("declared trailers", declaring+ok+"0\r\nA: 1\r\nA: 2\r\nC: 3\r\n\r\n", `trailer=map["A":[] "B":[]]…trailer=map["A":["1" "2"] "B":[] "C":["3"]]…`+reused),
		bad("cut in the data", "5\r\nok", "[==ErrUnexpectedEOF]"),
		bad("cut after the data", "2\r\nok", "[==ErrUnexpectedEOF]"),
		bad("cut between chunks", ok, "[==ErrUnexpectedEOF]"),
		bad("cut in a size", ok+"1", "[==ErrUnexpectedEOF]"),
		bad("cut after the last chunk", ok+"0\r\n", "unexpected EOF reading trailer"),
		bad("cut in the trailers", ok+"0\r\nA: 1\r\n", "suspiciously long trailer"),
		bad("bad trailer", ok+"0\r\nA\r\n\r\n", "malformed MIME header"),
		bad("data too long", "1\r\nok\r\n"+lastChunk, "malformed chunked encoding"),
		bad("size not hex", ok+"0x1\r\n", "invalid byte in chunk length"),
		bad("no size", "\r\n", "empty hex number"),
		bad("size too large", "10000000000000000\r\n", "chunk length too large"),
		bad("space before an extension", "2 ;a\r\nok\r\n"+lastChunk, "invalid byte in chunk length"),
		bad("bare LF", "2\nok\r\n"+lastChunk, "bare LF"),
		reply("long line", chunkedHead+"2;"+strings.Repeat("x", 5000)+"\r\n", "[==ErrLineTooLong]"),
		longTrailer,
		reply("mostly extensions", chunkedHead+strings.Repeat("1;"+strings.Repeat("x", 1000)+"\r\nx\r\n", 20), "too much non-data"),
	})
}
