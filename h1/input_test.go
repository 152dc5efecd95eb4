package h1_test

import (
	"bytes"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/silkpool/silkpool/internal/scratch"
	"github.com/silkpool/silkpool/internal/test/fakeio"
)

// arrivals is a source whose reads never span two pieces. It notes the size of the
// buffer that each read offers.
type arrivals struct {
	pieces  []string
	rest    string // of the piece that is being read
	offered []int
}

func (a *arrivals) Read(p []byte) (int, error) {
	a.offered = append(a.offered, len(p))
	if a.rest == "" {
		if len(a.pieces) == 0 {
			return 0, io.EOF
		}
		a.rest, a.pieces = a.pieces[0], a.pieces[1:]
	}
	n := copy(p, a.rest)
	a.rest = a.rest[n:]
	return n, nil
}

func TestOnlyAQuietBodyOfUnknownLengthIsReadWithASmallBuffer(t *testing.T) {
	const (
		small, usual, callers = scratch.SmallSize, scratch.Size, 32 << 10
		longRead              = 1 << 10
		closeHead             = okLine + "\r\n"
	)
	x := func(n int) string { return strings.Repeat("x", n) }
	for name, c := range map[string]struct {
		pieces []string
		want   []int
	}{
		"a head in pieces":  {[]string{"HTTP/1.1 102 \r\n\r\n", okLine, "Content-Length: 0\r\n\r\n"}, []int{usual, usual, usual}},
		"sized":             {[]string{okLine + "Content-Length: 3\r\n\r\n", "a", "bc"}, []int{usual, 3, 2}},
		"chunked events":    {[]string{chunkedHead, "1\r\na\r\n", "2\r\nb", "c\r\n", "0\r\n\r\n"}, []int{usual, small, small, small, small}},
		"events to a close": {[]string{closeHead, "a", x(small - 1)}, []int{usual, small, small, small}},
		"a burst":           {[]string{closeHead, x(3 * longRead), "a"}, []int{usual, small, callers, callers, small}},
		"a long first read": {[]string{closeHead + x(longRead), "a"}, []int{usual, callers, small}},
		"a small buffer filled behind a part of a line": {
			[]string{chunkedHead + "1f", "9\r\n" + x(0x1f9) + "\r\n", "0\r\n\r\n"}, []int{usual, small - 2, usual},
		},
		"a line that outgrows the small buffer": {
			[]string{chunkedHead, "0\r\nA: " + x(297), x(300), x(100), "\r\n\r\n"}, []int{usual, small, small - 300, usual - small, usual - 600, usual - 700},
		},
	} {
		src := &arrivals{pieces: c.pieces}
		var body bytes.Buffer
		_, err := io.CopyBuffer(struct{ io.Writer }{&body}, atBody(t, src), make([]byte, callers))
		if err != nil || body.String() != receiveByNetHTTP("GET", strings.Join(c.pieces, "")).body {
			t.Errorf("%s: got %q, %v", name, &body, err)
		}
		if !slices.Equal(src.offered, c.want) {
			t.Errorf("%s: the source saw reads of %v, want %v", name, src.offered, c.want)
		}
	}
}

func TestABodyThatCameWithItsHeadStaysInItsBuffer(t *testing.T) {
	wire := oneChunkReply("", 100)
	var buffer []byte
	in := atBody(t, fakeio.ReaderFunc(func(p []byte) (int, error) {
		buffer = p
		return copy(p, wire), nil
	}))
	if !in.Whole() || &in.Buffered()[0] != &buffer[len(chunkedHead)] {
		t.Errorf("Whole is %v, or the body was moved", in.Whole())
	}
}

func TestLimitAndReleaseEndABodysBeingWhole(t *testing.T) {
	limited, released := atBody(t, whole(oneChunkReply("", 100))), atBody(t, whole(oneChunkReply("", 100)))
	limited.Limit(10)
	released.Release()
	if limited.Whole() || released.Whole() {
		t.Errorf("Whole is %v after Limit and %v after Release", limited.Whole(), released.Whole())
	}
}
