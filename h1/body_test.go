package h1_test

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"net/http"
	"strings"
	"testing"

	"github.com/silkpool/silkpool/h1"
)

// framing is one way to send a payload: head, then wire.
type framing struct{ name, head, wire string }

func framings(payload string) []framing {
	half := len(payload) / 2
	chunks := fmt.Sprintf("%x;ext\r\n%s\r\n%x\r\n%s\r\n0\r\n", half, payload[:half], len(payload)-half, payload[half:])
	return []framing{
		{"sized", fmt.Sprintf("%sContent-Length: %d\r\n\r\n", okLine, len(payload)), payload},
		{"chunked", chunkedHead, chunks + "\r\n"},
		{"chunked with a trailer", chunkedHead, chunks + "Sum: 1\r\n\r\n"},
		{"until close", okLine + "\r\n", payload},
	}
}

func TestLargeBodiesPassThroughBuffersOfAnySize(t *testing.T) {
	payload := strings.Repeat("0123456789abcdefg", 6000)
	for _, f := range framings(payload) {
		for _, size := range []int{7, 16<<10 - 1, 16 << 10, 1 << 20} {
			for _, src := range []*source{whole(f.head + f.wire), atRandom(f.head+f.wire, 2)} {
				in := atBody(t, src)
				var got bytes.Buffer
				_, err := io.CopyBuffer(struct{ io.Writer }{&got}, in, make([]byte, size))
				if err != nil || got.String() != payload || in.WireBytes() != int64(len(f.wire)) {
					t.Errorf("%s by %d: got %d bytes of %d on the wire, %v", f.name, size, got.Len(), in.WireBytes(), err)
				}
			}
		}
	}
}

func TestLimitPassesABodyThatEndsOnItAndNoLonger(t *testing.T) {
	for _, f := range framings("0123456789") {
		t.Run(f.name, func(t *testing.T) {
			size := int64(len(f.wire))
			for limit := range size + 2 {
				for _, src := range []*source{whole(f.head + f.wire), byteByByte(f.head + f.wire)} {
					in := atBody(t, src)
					in.Limit(limit)
					_, err := io.Copy(io.Discard, in)
					switch {
					case limit >= size && (err != nil || in.WireBytes() != size):
						t.Errorf("limit %d of %d: counted %d, %v", limit, size, in.WireBytes(), err)
					case limit < size && (err != h1.ErrLimit || in.WireBytes() > limit):
						t.Errorf("limit %d of %d: counted %d, %v", limit, size, in.WireBytes(), err)
					case limit < size && (in.Ended() || in.Verdict(true) == ""):
						t.Errorf("limit %d of %d: ended %v with verdict %q after ErrLimit", limit, size, in.Ended(), in.Verdict(true))
					}
				}
			}
		})
	}
}

func TestLimitCountsFromWhereTheBodyStands(t *testing.T) {
	const payload = 100_000
	for _, f := range framings(strings.Repeat("x", payload)) {
		for slack, want := range map[int64]error{-1: h1.ErrLimit, 0: nil, math.MaxInt64 - 2*payload: nil} {
			in := atBody(t, whole(f.head+f.wire))
			if _, err := io.ReadFull(in, make([]byte, 100)); err != nil {
				t.Fatal(err)
			}
			in.Limit(int64(len(f.wire)) - in.WireBytes() + slack)
			if _, err := io.CopyBuffer(struct{ io.Writer }{io.Discard}, in, make([]byte, 32<<10)); err != want {
				t.Errorf("%s with %d to spare: got %v, want %v", f.name, slack, err, want)
			}
		}
	}
}

func TestADeclaredSizeBeyondTheLimitFailsWithoutARead(t *testing.T) {
	for _, wire := range []string{okLine + "Content-Length: 11\r\n\r\n", chunkedHead + "8\r\n", chunkedHead + "ffffffffffffffff\r\n"} {
		in := atBody(t, thenSilence(t, wire))
		in.Limit(10)
		if n, err := in.Read(make([]byte, 64)); n != 0 || err != h1.ErrLimit {
			t.Errorf("%q: got %d, %v", wire, n, err)
		}
	}
}

func TestReadGivesWhatItHasAndEOFWithTheLastBytes(t *testing.T) {
	for wire, want := range map[string]error{
		okReply:                                io.EOF,
		okLine + "Content-Length: 3\r\n\r\nok": nil,
		okLine + "\r\nok":                      nil,
		chunkedHead + "3\r\nok":                nil,
		chunkedHead + "2\r\nok":                nil,
		chunkedHead + "2\r\nok\r\n1":           nil,
		chunkedHead + "2\r\nok\r\n0\r\nA: b":   nil,
		chunkedHead + "2\r\nok\r\n0\r\n\r\n":   io.EOF,
	} {
		for _, size := range []int{2, 64} {
			in, buf := atBody(t, thenSilence(t, wire)), make([]byte, size)
			if n, err := in.Read(nil); n != 0 || err != nil {
				t.Errorf("%q: an empty read gave %d, %v", wire, n, err)
			}
			if n, err := in.Read(buf); string(buf[:n]) != "ok" || err != want {
				t.Errorf("%q: got %q, %v; want ok, %v", wire, buf[:n], err, want)
			}
		}
	}
}

func TestAReadErrorInABodyComesBackUnchangedAndSticks(t *testing.T) {
	for _, f := range framings("0123456789") {
		for end := range len(f.wire) {
			src := whole(f.head + f.wire[:end])
			src.end = errWire
			in := atBody(t, src)
			_, first := io.ReadAll(in)
			src.text = f.wire[end:]
			if n, again := in.Read(make([]byte, 64)); first != errWire || again != errWire || n != 0 || in.Whole() {
				t.Errorf("%s cut at %d: got %v, then %d, %v", f.name, end, first, n, again)
			}
		}
	}
}

func TestWholeHoldsOnlyOnceTheLastByteHasArrived(t *testing.T) {
	for _, f := range framings("0123456789") {
		for end := range len(f.wire) + 1 {
			in := atBody(t, thenSilence(t, f.head+f.wire[:end]))
			if want := end == len(f.wire) && f.name != "until close"; in.Whole() != want || in.WireBytes() != 0 {
				t.Errorf("%s with %d of %d bytes: Whole is %v and consumed %d", f.name, end, len(f.wire), in.Whole(), in.WireBytes())
			}
		}
	}
	if atBody(t, whole(chunkedHead+"1\r\nxy\r\n0\r\n\r\n")).Whole() {
		t.Error("a malformed body is Whole")
	}
}

func TestTakeReturnsTheRestOfAWholeBody(t *testing.T) {
	for _, payload := range []string{"0123456789", strings.Repeat("0123456789", 500)} {
		for _, f := range framings(payload)[:3] {
			for _, readFirst := range []int{0, 3} {
				in := atBody(t, thenSilence(t, f.head+f.wire+"more"))
				in.Read(make([]byte, readFirst))
				if got := in.Take(); got != payload[readFirst:] || !in.Ended() || string(in.Buffered()) != "more" {
					t.Errorf("%s after %d bytes: took %q and left %q", f.name, readFirst, got, in.Buffered())
				}
			}
		}
	}
}

func TestTheHeadLimitAlsoBoundsATrailerExactly(t *testing.T) {
	for _, limit := range []int{100, 4097, 100_000} {
		for size, want := range map[int]string{limit: "", limit + 1: longTrailer} {
			eachSplit(t, chunkedHead+"0\r\n"+trailerOf(size), func(t *testing.T, src *source) {
				in := readerFor(t, newRequest("GET"), h1.Options{}, io.MultiReader(src, thenSilence(t, "")), int64(limit))
				got := receive(in, src)
				if errorText(got.bodyErr) != want || want == "" && "T: "+got.resp.Trailer.Get("T")+"\r\n\r\n" != trailerOf(size) {
					t.Errorf("%d bytes under a limit of %d: got %d of the value and %v", size, limit, len(got.resp.Trailer.Get("T")), got.bodyErr)
				}
			})
		}
	}
}

func TestATunnelIgnoresTheFramingInItsHead(t *testing.T) {
	eachSplit(t, okLine+"Content-Length: 1\r\nTransfer-Encoding: bad\r\n\r\nstream", func(t *testing.T, src *source) {
		got := receive(newReader(t, http.MethodConnect, src), src)
		if got.body != "stream" || got.bodyErr != nil || got.resp.ContentLength != -1 || !got.resp.Close {
			t.Errorf("got %+v", got)
		}
	})
}
