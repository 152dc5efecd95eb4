package h1_test

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/silkpool/silkpool/h1"
)

// Names and values are read a word at a time, so every place within a word must behave.
func TestEveryByteAtEveryPlaceInAFieldIsReadAsInNetHTTP(t *testing.T) {
	const field = "x-nAME-a-7-lowerUP-z: a value\tof 3 words"
	in := newReader(t, "GET", nil)
	out, _ := encoded(t, newRequest("GET"), h1.Options{})
	for at := range len(field) {
		for c := range 256 {
			line := field[:at] + string([]byte{byte(c)}) + field[at+1:]
			wire := "HTTP/1.1 204 \r\nfirst: 1\r\n" + line + "\r\n\r\n"
			src := whole(wire)
			in.Reset(src, out, headLimit)
			got, want := receive(in, src), receiveByNetHTTP("GET", wire)
			if (got.headErr == nil) != (want.headErr == nil) || got.headErr == nil && !maps.EqualFunc(got.resp.Header, want.resp.Header, slices.Equal) {
				t.Fatalf("%q: got %q, %v; net/http %q, %v", line, got.resp.Header, got.headErr, want.resp.Header, want.headErr)
			}
		}
	}
}

func TestNamesOfEveryLengthBecomeCanonicalAndLeaveTheirValuesAlone(t *testing.T) {
	for _, pattern := range []string{"abcdefghijklmnopqrstuvwxy", "ABCDEFGHIJKLMNOPQRSTUVWXY", "a-b-c-d-e-f-g-h-i-j-k-l-m", "-a-b-c-d-e-f-g-h-i-j-k-l-"} {
		for size := 1; size <= len(pattern); size++ {
			for _, rest := range []string{":\n\n", ":-a\xffB-cD\r\n\r\n"} {
				wire := "HTTP/1.1 204 \r\n" + pattern[:size] + rest
				for _, src := range []*source{whole(wire), byteByByte(wire)} {
					requireSame(t, receive(newReader(t, "GET", src), src), receiveByNetHTTP("GET", wire))
				}
			}
		}
	}
}

func TestAnErrorQuotesItsLineInTheCaseThatItCameIn(t *testing.T) {
	for _, line := range []string{"x-no-colon", "x-bad-value: \x00", "x-bad-(name): 1"} {
		for _, before := range []string{okLine, chunkedHead + "0\r\n"} {
			eachSplit(t, before+line+"\r\n\r\n", func(t *testing.T, src *source) {
				got := receive(newReader(t, "GET", src), src)
				if text := errorText(cmp.Or(got.headErr, got.bodyErr)); !strings.HasSuffix(text, strconv.Quote(line)) {
					t.Errorf("got %q, want it to quote %q", text, line)
				}
			})
		}
	}
}

func TestWholeLeavesTrailersAsTheyCame(t *testing.T) {
	const chunks = "2\r\nok\r\n0\r\nx-check-sum: 12345678\r\n\r\n"
	in := atBody(t, whole(chunkedHead+chunks))
	if !in.Whole() || string(in.Buffered()) != chunks {
		t.Errorf("Whole is %v and left %q", in.Whole(), in.Buffered())
	}
	if body := in.Take(); body != "ok" || in.Trailer().Get("X-Check-Sum") != "12345678" {
		t.Errorf("took %q with %q", body, in.Trailer())
	}
}

// Lines are scanned in batches, so a fold, a fault or the end may fall on a batch's edge.
func TestAnyNumberOfLinesMayComeBeforeAFoldOrAFault(t *testing.T) {
	var lines string
	for i := range 70 {
		for _, last := range []string{"", " fold\r\n more\r\n", "n0: again\r\n", "no colon\r\n", " bad\x00fold\r\n", "\nrest\r\n"} {
			requireLikeNetHTTP(t, "GET", okLine+"Content-Length: 2\r\n"+lines+last+"\r\nok", uint64(i))
			requireLikeNetHTTP(t, "GET", chunkedHead+"2\r\nok\r\n0\r\n"+lines+last+"\r\n", uint64(i))
		}
		lines += "n" + strconv.Itoa(i) + ": v\r\n"
	}
}
