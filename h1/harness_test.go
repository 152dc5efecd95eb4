package h1_test

import (
	"bufio"
	"cmp"
	"io"
	"maps"
	"math"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"

	"github.com/silkpool/silkpool/h1"
	"github.com/silkpool/silkpool/internal/test/fakeio"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	headLimit   = 1 << 20
	okLine      = "HTTP/1.1 200 OK\r\n"
	chunkedHead = okLine + "Transfer-Encoding: chunked\r\n\r\n"
	okReply     = okLine + "Content-Length: 2\r\n\r\nok"
	longTrailer = "http: suspiciously long trailer after chunked body"
)

// source gives out text in pieces, and then end, or EOF if that is nil.
type source struct {
	text  string
	piece func() int
	end   error
}

func (s *source) Read(p []byte) (int, error) {
	if s.text == "" {
		return 0, cmp.Or(s.end, io.EOF)
	}
	n := copy(p, s.text[:min(len(s.text), s.piece())])
	s.text = s.text[n:]
	return n, nil
}

func whole(text string) *source { return &source{text: text, piece: func() int { return math.MaxInt }} }

func byteByByte(text string) *source { return &source{text: text, piece: func() int { return 1 }} }

func atRandom(text string, seed uint64) *source {
	random := rand.New(rand.NewPCG(seed, 0))
	return &source{text: text, piece: func() int { return 1 + random.IntN(1<<random.IntN(10)) }}
}

// eachSplit runs test on text that arrives whole, byte by byte and in random pieces.
func eachSplit(t *testing.T, text string, test func(*testing.T, *source)) {
	t.Helper()
	t.Run("whole", func(t *testing.T) { test(t, whole(text)) })
	t.Run("byte by byte", func(t *testing.T) { test(t, byteByByte(text)) })
	t.Run("in pieces", func(t *testing.T) { test(t, atRandom(text, 1)) })
}

// endless repeats a text for ever, and counts what is taken.
type endless struct {
	text  string
	taken int
}

func (e *endless) Read(p []byte) (int, error) {
	for i := range p {
		p[i] = e.text[(e.taken+i)%len(e.text)]
	}
	e.taken += len(p)
	return len(p), nil
}

// thenSilence gives text in one read, and fails the test if more is awaited.
func thenSilence(t *testing.T, text string) io.Reader {
	return io.MultiReader(whole(text), fakeio.ReaderFunc(func([]byte) (int, error) {
		t.Error("waited for bytes that were not needed")
		return 0, io.EOF
	}))
}

func newRequest(method string) *http.Request {
	return &http.Request{
		Method: method, URL: &url.URL{Scheme: "http", Host: "example.test"},
		ProtoMajor: 1, ProtoMinor: 1, Header: http.Header{},
	}
}

// encoded returns a request that has passed Encode, and what that gave.
func encoded(t testing.TB, req *http.Request, opts h1.Options) (*h1.Request, []byte) {
	t.Helper()
	out := new(h1.Request)
	if err := out.Prepare(req, opts); err != nil {
		t.Fatal(err)
	}
	out.Probe()
	head, err := out.Encode(make([]byte, 0, 512))
	if err != nil {
		t.Fatal(err)
	}
	return out, head
}

func readerFor(t testing.TB, req *http.Request, opts h1.Options, src io.Reader, limit int64) *h1.Reader {
	t.Helper()
	out, _ := encoded(t, req, opts)
	in := new(h1.Reader)
	in.Reset(src, out, limit)
	t.Cleanup(in.Release)
	return in
}

func newReader(t testing.TB, method string, src io.Reader) *h1.Reader {
	t.Helper()
	return readerFor(t, newRequest(method), h1.Options{}, src, headLimit)
}

// atBody returns a Reader that has read the head of the reply to a GET.
func atBody(t testing.TB, src io.Reader) *h1.Reader {
	t.Helper()
	in := newReader(t, "GET", src)
	if err := in.ReadHead(new(http.Response), nil); err != nil {
		t.Fatal(err)
	}
	return in
}

// outcome is all that a caller learns from one reply.
type outcome struct {
	resp             http.Response // with the trailers merged in, and no Body
	body             string
	rest             string // what followed the reply
	headErr, bodyErr error
}

func receive(in *h1.Reader, src *source) (got outcome) {
	got.headErr = in.ReadHead(&got.resp, make([]string, 2))
	if got.headErr != nil {
		return got
	}
	body, err := io.ReadAll(in)
	got.body, got.bodyErr, got.rest = string(body), err, string(in.Buffered())+src.text
	if got.resp.Trailer == nil {
		got.resp.Trailer = in.Trailer()
	} else {
		maps.Copy(got.resp.Trailer, in.Trailer())
	}
	return got
}

// receiveByNetHTTP is the oracle. net/http bounds chunk lines and trailers by the
// size of its buffer, so only a long trailer gets a buffer as large as our limit.
func receiveByNetHTTP(method, wire string) outcome {
	want := receiveThrough(bufio.NewReader(strings.NewReader(wire)), method)
	if len(wire) > 4096 && errorText(want.bodyErr) == longTrailer {
		return receiveThrough(bufio.NewReaderSize(strings.NewReader(wire), headLimit), method)
	}
	return want
}

func receiveThrough(src *bufio.Reader, method string) outcome {
	for {
		resp, err := http.ReadResponse(src, newRequest(method))
		if err != nil {
			return outcome{headErr: err}
		}
		if resp.StatusCode/100 == 1 && resp.StatusCode != http.StatusSwitchingProtocols {
			continue
		}
		body, err := io.ReadAll(resp.Body)
		rest, _ := io.ReadAll(src)
		resp.Body, resp.Request = nil, nil
		return outcome{resp: *resp, body: string(body), rest: string(rest), bodyErr: err}
	}
}

// requireSame compares everything except the text of errors.
func requireSame(t *testing.T, got, want outcome) {
	t.Helper()
	if (got.headErr == nil) != (want.headErr == nil) || (got.bodyErr == nil) != (want.bodyErr == nil) {
		t.Fatalf("head and body errors: got %v and %v, net/http %v and %v", got.headErr, got.bodyErr, want.headErr, want.bodyErr)
	}
	if got.headErr != nil {
		return
	}
	if diff := gocmp.Diff(want.resp, got.resp); diff != "" {
		t.Fatalf("Response (-net/http +got):\n%s", diff)
	}
	// net/http's sum of framing overflows on a size near 2^62, so that it refuses
	// such a chunk at its line. We fail where its data runs out.
	overflowed := errorText(want.bodyErr) == "chunked encoding contains too much non-data" &&
		got.bodyErr == io.ErrUnexpectedEOF && strings.HasPrefix(got.body, want.body)
	if got.body != want.body && !overflowed {
		t.Fatalf("body: got %q, net/http %q", got.body, want.body)
	}
	if got.bodyErr == nil && got.rest != want.rest {
		t.Fatalf("left unread: got %q, net/http %q", got.rest, want.rest)
	}
}

func errorText(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}
