package h1_test

import (
	"cmp"
	"io"
	"strings"
	"testing"

	"github.com/silkpool/silkpool/h1"
)

func chunkWithLine(size int) string {
	return "1;" + strings.Repeat("e", size-len("1;\r\n")) + "\r\nx\r\n"
}

func trailerOf(size int) string {
	return "T: " + strings.Repeat("v", size-len("T: \r\n\r\n")) + "\r\n\r\n"
}

var goodReplies = []struct {
	name, method, wire, body string
	verdict                  h1.Reason
}{
	{name: "sized", wire: okReply, body: "ok"},
	{name: "empty", wire: okLine + "Content-Length: 0\r\n\r\n"},
	{name: "padded length", wire: okLine + "Content-Length: \t002 \r\n\r\nok", body: "ok"},
	{name: "repeated length", wire: okLine + "Content-Length: 2\r\ncontent-length:  2\r\n\r\nok", body: "ok"},
	{name: "no reason phrase", wire: "HTTP/1.1 204\r\n\r\n"},
	{name: "spaces before the code", wire: "HTTP/1.1   204  So Empty \r\n\r\n"},
	{name: "bare LF", wire: "HTTP/1.1 200 OK\nContent-Length: 2\n\nok", body: "ok"},
	{name: "names in any case", wire: okLine + "x-a: 1\r\nX-A: 2\r\nETAG:\r\nx_b: caf\xe9\r\nCONTENT-LENGTH: 0\r\n\r\n"},
	{name: "folded values", wire: okLine + "A: 1\r\n 2\r\n\t3\r\nB:\r\n 4\r\nA: 5\r\n \r\nContent-Length: 0\r\n\r\n"},
	{name: "Pragma alone", wire: "HTTP/1.1 204 \r\nPragma: no-cache\r\n\r\n"},
	{name: "Pragma beside Cache-Control", wire: "HTTP/1.1 204 \r\nPragma: no-cache\r\nCache-Control: private\r\n\r\n"},
	{name: "informational heads", wire: "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Hints\r\nLink: </a>\r\n\r\n" + okReply, body: "ok"},
	{name: "HEAD with a length", method: "HEAD", wire: okLine + "Content-Length: 9\r\n\r\n"},
	{name: "HEAD without one", method: "HEAD", wire: okLine + "\r\n"},
	{name: "HEAD of a chunked body", method: "HEAD", wire: chunkedHead},
	{name: "304 with a length", wire: "HTTP/1.1 304 Same\r\nContent-Length: 9\r\n\r\n"},
	{name: "304 of a chunked body", wire: "HTTP/1.1 304 Same\r\nTransfer-Encoding: chunked\r\n\r\n"},
	{name: "1.0 kept alive", wire: "HTTP/1.0 200 OK\r\nConnection: Keep-Alive\r\nContent-Length: 2\r\n\r\nok", body: "ok"},
	{name: "Trailer on a sized body", wire: okLine + "Trailer: A\r\nContent-Length: 0\r\n\r\n"},

	{name: "chunks", wire: chunkedHead + "2\r\nab\r\nA\r\n0123456789\r\n00b\r\n\r\n0\r\n\r\n....\r\n0\r\n\r\n", body: "ab0123456789\r\n0\r\n\r\n...."},
	{name: "no chunks", wire: okLine + "Transfer-Encoding: ChunKed\r\n\r\n0\r\n\r\n"},
	{name: "chunk extensions", wire: chunkedHead + "1;a=\"b;c\"\r\nx\r\n1 \t\r\ny\r\n0;end\r\n\r\n", body: "xy"},
	{name: "16 size digits", wire: chunkedHead + "0000000000000001\r\nx\r\n0\r\n\r\n", body: "x"},
	{name: "longest chunk line", wire: chunkedHead + chunkWithLine(4096) + "0\r\n\r\n", body: "x"},
	{name: "most chunk overhead", wire: chunkedHead + strings.Repeat(chunkWithLine(18+2048), 8) + "0\r\n\r\n", body: "xxxxxxxx"},
	{name: "declared trailers", wire: okLine + "Transfer-Encoding: chunked\r\nTrailer: sum, ,Absent\r\n\r\n0\r\nsum: 1\r\n 2\r\nOther: 3\r\n\r\n"},
	{name: "undeclared trailers", wire: chunkedHead + "0\r\nA: 1\r\nA: 2\r\n\r\n"},
	{name: "trailer that outgrows the buffer", wire: chunkedHead + "0\r\n" + trailerOf(40_000)},

	{name: "until close", wire: okLine + "\r\nall\r\n\r\nof it", body: "all\r\n\r\nof it", verdict: h1.CloseDelimited},
	{name: "205 may have a body", wire: "HTTP/1.1 205 Reset\r\n\r\nx", body: "x", verdict: h1.CloseDelimited},
	{name: "length with a space before its colon", wire: okLine + "Content-Length : 1\r\n\r\nok", body: "ok", verdict: h1.CloseDelimited},
	{name: "close token", wire: "HTTP/1.1 204 \r\nConnection: x, Close\r\n\r\n", verdict: h1.ResponseClose},
	{name: "1.0", wire: "HTTP/1.0 204 \r\n\r\n", verdict: h1.ResponseClose},
	{name: "1.0 with both tokens", wire: "HTTP/1.0 204 \r\nConnection: keep-alive, close\r\n\r\n", verdict: h1.ResponseClose},
	{name: "0.9", wire: "HTTP/0.9 204 \r\nConnection: keep-alive\r\n\r\n", verdict: h1.ResponseClose},
	{name: "0.0 with chunks", wire: "HTTP/0.0 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n", verdict: h1.ResponseClose},
	{name: "Keep-Alive of zero", wire: "HTTP/1.1 204 \r\nKeep-Alive: timeout=0\r\n\r\n", verdict: h1.ResponseClose},
	{name: "upgrade", wire: "HTTP/1.1 101 Go\r\nConnection: upgrade\r\nUpgrade: chat\r\n\r\n", verdict: h1.Upgraded},

	{name: "both framings", wire: okLine + "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n", body: "ok", verdict: h1.DoubtfulFraming},
	{name: "coding on 1.0", wire: "HTTP/1.0 200 OK\r\nConnection: keep-alive\r\nTransfer-Encoding: x\r\nContent-Length: 2\r\n\r\nok", body: "ok", verdict: h1.DoubtfulFraming},
	{name: "space before a colon", wire: okLine + "transfer-encoding : chunked\r\nContent-Length: 2\r\n\r\nok", body: "ok", verdict: h1.DoubtfulFraming},
	{name: "folded length", wire: okLine + "Content-Length:\r\n 2\r\n\r\nok", body: "ok", verdict: h1.DoubtfulFraming},
	{name: "folded coding", wire: okLine + "Transfer-Encoding:\r\n chunked\r\n\r\n0\r\n\r\n", verdict: h1.DoubtfulFraming},
	{name: "204 with a length", wire: "HTTP/1.1 204 \r\nContent-Length: 2\r\n\r\n", verdict: h1.DoubtfulFraming},
	{name: "204 with a coding", wire: "HTTP/1.1 204 \r\nTransfer-Encoding: chunked\r\n\r\n", verdict: h1.DoubtfulFraming},
	{name: "101 to no protocol", wire: "HTTP/1.1 101 Go\r\n\r\n", verdict: h1.DoubtfulFraming},
	{name: "code below 100", wire: "HTTP/1.1 099 Odd\r\nContent-Length: 0\r\n\r\n", verdict: h1.DoubtfulFraming},
	{name: "1.2", wire: "HTTP/1.2 204 \r\n\r\n", verdict: h1.DoubtfulFraming},
	{name: "2.0", wire: "HTTP/2.0 204 \r\n\r\n", verdict: h1.DoubtfulFraming},
}

func TestGoodRepliesMatchNetHTTPAndGetTheirVerdict(t *testing.T) {
	for _, c := range goodReplies {
		t.Run(c.name, func(t *testing.T) {
			eachSplit(t, c.wire, func(t *testing.T, src *source) {
				in := newReader(t, c.method, src)
				got := receive(in, src)
				if err := cmp.Or(got.headErr, got.bodyErr); err != nil || got.body != c.body {
					t.Fatalf("got %q, %v; want %q", got.body, err, c.body)
				}
				requireSame(t, got, receiveByNetHTTP(c.method, c.wire))
				if verdict := in.Verdict(true); verdict != c.verdict {
					t.Errorf("verdict is %q, want %q", verdict, c.verdict)
				}
			})
		})
	}
}

func TestBytesAfterAReplyStayOutOfItAndForbidReuse(t *testing.T) {
	for _, c := range goodReplies {
		if c.verdict == h1.CloseDelimited {
			continue
		}
		t.Run(c.name, func(t *testing.T) {
			eachSplit(t, c.wire+okReply, func(t *testing.T, src *source) {
				in := newReader(t, c.method, src)
				got := receive(in, src)
				if got.body != c.body || got.rest != okReply {
					t.Fatalf("body is %q and %q is left", got.body, got.rest)
				}
				want := c.verdict
				if src.text != okReply {
					want = cmp.Or(want, h1.ExtraBytes)
				}
				if verdict := in.Verdict(true); verdict != want {
					t.Errorf("verdict is %q, want %q", verdict, want)
				}
			})
		})
	}
}

func TestAReplyCutAnywhereFailsAsInNetHTTP(t *testing.T) {
	for _, c := range goodReplies {
		if c.verdict == h1.CloseDelimited || len(c.wire) > 512 {
			continue
		}
		t.Run(c.name, func(t *testing.T) {
			for end := 1; end < len(c.wire); end++ {
				want := receiveByNetHTTP(c.method, c.wire[:end])
				for _, src := range []*source{whole(c.wire[:end]), byteByByte(c.wire[:end])} {
					got := receive(newReader(t, c.method, src), src)
					err := cmp.Or(got.headErr, got.bodyErr)
					words, _, _ := strings.Cut(errorText(cmp.Or(want.headErr, want.bodyErr)), `"`)
					if err == nil || err == io.EOF || !strings.HasPrefix(err.Error(), words) {
						t.Fatalf("%q gave %v, net/http %v", c.wire[:end], err, cmp.Or(want.headErr, want.bodyErr))
					}
					requireSame(t, got, want)
				}
			}
		})
	}
}

var badReplies = []struct{ name, wire, err string }{
	{"not HTTP", "SSH-2.0-Server\r\n", "malformed HTTP response"},
	{"blank line first", "\r\n" + okReply, "malformed HTTP response"},
	{"lower-case version", "http/1.1 200 OK\r\n", "malformed HTTP version"},
	{"long version", "HTTP/1.10 200 OK\r\n", "malformed HTTP version"},
	{"short code", "HTTP/1.1 20 OK\r\n", "malformed HTTP status code"},
	{"long code", "HTTP/1.1 2000 OK\r\n", "malformed HTTP status code"},
	{"negative code", "HTTP/1.1 -20 OK\r\n", "malformed HTTP status code"},
	{"code of letters", "HTTP/1.1 2xx OK\r\n", "malformed HTTP status code"},
	{"no colon", okLine + "Name\r\n", "missing colon"},
	{"no name", okLine + ": v\r\n", "malformed MIME header line"},
	{"name that is no token", okLine + "A(b): v\r\n", "malformed MIME header line"},
	{"tab before a colon", okLine + "A\t: v\r\n", "malformed MIME header line"},
	{"NUL in a value", okLine + "A: \x00\r\n", "malformed MIME header line"},
	{"CR in a value", okLine + "A: b\r\r\n", "malformed MIME header line"},
	{"DEL in a fold", okLine + "A: b\r\n \x7f\r\n", "malformed MIME header line"},
	{"fold before any field", okLine + " A: b\r\n", "initial line"},
	{"lengths that differ", okLine + "Content-Length: 1\r\nContent-Length: 01\r\n\r\n", "multiple Content-Length"},
	{"list of lengths", okLine + "Content-Length: 1, 1\r\n\r\n", "bad Content-Length"},
	{"signed length", okLine + "Content-Length: +1\r\n\r\n", "bad Content-Length"},
	{"length beyond int64", okLine + "Content-Length: 9223372036854775808\r\n\r\n", "bad Content-Length"},
	{"empty length", okLine + "Content-Length:\r\n\r\n", "invalid empty Content-Length"},
	{"bad length in a 1xx", "HTTP/1.1 100 Go\r\nContent-Length: x\r\n\r\n", "bad Content-Length"},
	{"other coding", okLine + "Transfer-Encoding: gzip, chunked\r\n\r\n", "unsupported transfer encoding"},
	{"coding with a Kelvin sign", okLine + "Transfer-Encoding: chun\u212aed\r\n\r\n", "unsupported transfer encoding"},
	{"two codings", okLine + "Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked\r\n\r\n", "too many transfer encodings"},
	{"framing field as a trailer", okLine + "Transfer-Encoding: chunked\r\nTrailer: content-length, A\r\n\r\n", "bad trailer key"},

	{"chunk without a size", chunkedHead + ";a\r\n", "empty hex number"},
	{"chunk size with a prefix", chunkedHead + "0x1\r\n", "invalid byte in chunk length"},
	{"space before an extension", chunkedHead + "1 ;a\r\n", "invalid byte in chunk length"},
	{"17 size digits", chunkedHead + "00000000000000001\r\n", "chunk length too large"},
	{"chunk line with a bare LF", chunkedHead + "1\n", "bare LF"},
	{"chunk line with a stray CR", chunkedHead + "1;\ra\r\n", "invalid CR"},
	{"chunk longer than its size", chunkedHead + "1\r\nxy\r\n", "malformed chunked encoding"},
	{"chunk line a byte too long", chunkedHead + chunkWithLine(4097), "line too long"},
	{"chunk overhead a byte too high", chunkedHead + strings.Repeat(chunkWithLine(18+2048), 8) + chunkWithLine(19), "too much non-data"},
	{"trailer without a colon", chunkedHead + "0\r\nName\r\n\r\n", "missing colon"},
}

func TestBadRepliesFailInNetHTTPsWordsWithoutWaitingForMore(t *testing.T) {
	for _, c := range badReplies {
		t.Run(c.name, func(t *testing.T) {
			want := receiveByNetHTTP("GET", c.wire)
			eachSplit(t, c.wire, func(t *testing.T, src *source) {
				got := receive(newReader(t, "GET", io.MultiReader(src, thenSilence(t, ""))), src)
				requireSame(t, got, want)
				text, wantText := errorText(cmp.Or(got.headErr, got.bodyErr)), errorText(cmp.Or(want.headErr, want.bodyErr))
				if !strings.Contains(text, c.err) || text != wantText {
					t.Errorf("got %q, want %q within net/http's %q", text, c.err, wantText)
				}
			})
		})
	}
}

func TestEndlessFramingFailsWithinItsBound(t *testing.T) {
	const tooLong = "response headers exceeded 1048576 bytes"
	for _, c := range []struct {
		name, start, repeated, err string
		bound                      int
	}{
		{"status line", "HTTP/1.1 200 ", "K", tooLong, headLimit},
		{"value", okLine + "A: ", "v", tooLong, headLimit},
		{"fields", okLine, "Name: value\r\n", tooLong, headLimit},
		{"folds", okLine + "A: b\r\n", " more\r\n", tooLong, headLimit},
		{"informational heads", "", "HTTP/1.1 102 Processing\r\n\r\n", tooLong, headLimit},
		{"chunk line", chunkedHead + "1;", "e", "line too long", 4096},
		{"extensions", chunkedHead, chunkWithLine(1000), "too much non-data", 17 << 10},
		{"trailers", chunkedHead + "0\r\n", "A: b\r\n", "suspiciously long trailer", headLimit},
	} {
		t.Run(c.name, func(t *testing.T) {
			start, flood := whole(c.start), &endless{text: c.repeated}
			got := receive(newReader(t, "GET", io.MultiReader(start, flood)), start)
			if err := cmp.Or(got.headErr, got.bodyErr); !strings.Contains(errorText(err), c.err) {
				t.Errorf("got %v, want %q", err, c.err)
			}
			if most := c.bound + 16<<10; flood.taken > most {
				t.Errorf("read %d bytes, want at most %d", flood.taken, most)
			}
		})
	}
}

func TestErrorsQuoteLittleOfWhatThePeerSent(t *testing.T) {
	long := strings.Repeat("x", 100_000)
	for name, wire := range map[string]string{
		"status line": long + "\r\n",
		"version":     long + " 200\r\n",
		"code":        "HTTP/1.1 " + long + "\r\n",
		"field":       okLine + long + "\r\n",
		"length":      okLine + "Content-Length: " + long + "\r\n\r\n",
		"lengths":     okLine + "Content-Length: 1\r\nContent-Length: " + long + "\r\n\r\n",
		"coding":      okLine + "Transfer-Encoding: " + long + "\r\n\r\n",
	} {
		src := whole(wire)
		if size := len(errorText(receive(newReader(t, "GET", src), src).headErr)); size == 0 || size > 400 {
			t.Errorf("%s: the error has %d bytes", name, size)
		}
	}
}
