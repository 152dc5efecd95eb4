package h1_test

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/silkpool/silkpool/h1"
	"github.com/silkpool/silkpool/internal/test/fakeio"
)

// watchedBody counts its Closes.
type watchedBody struct {
	io.Reader
	closes   int
	closeErr error
}

func (b *watchedBody) Close() error {
	b.closes++
	return b.closeErr
}

func upload(body io.ReadCloser, length int64) *http.Request {
	req := newRequest("POST")
	req.Body, req.ContentLength = body, length
	return req
}

func expecting(body io.Reader) *http.Request {
	req := upload(io.NopCloser(body), 4)
	req.Header.Set("Expect", "100-continue")
	return req
}

// isComplete reports whether a server would take wire for a whole request.
func isComplete(wire string) bool {
	req, err := http.ReadRequest(bufio.NewReader(strings.NewReader(wire)))
	if err == nil {
		_, err = io.ReadAll(req.Body)
	}
	return err == nil
}

func TestOnlyASmallBodyInMemoryJoinsTheHead(t *testing.T) {
	for name, c := range map[string]struct {
		req     *http.Request
		streams bool
	}{
		"none":      {newRequest("POST"), false},
		"small":     {upload(io.NopCloser(strings.NewReader("data")), 4), false},
		"large":     {upload(io.NopCloser(strings.NewReader(strings.Repeat("x", 512))), 512), true},
		"stream":    {upload(io.NopCloser(stream("data")), 4), true},
		"expecting": {expecting(strings.NewReader("data")), true},
	} {
		if out, head := encoded(t, c.req, h1.Options{}); out.Streams() != c.streams || isComplete(string(head)) == c.streams {
			t.Errorf("%s: Streams is %v after %q", name, out.Streams(), head)
		}
	}
}

func TestEncodeNoticesABodyThatShrank(t *testing.T) {
	body := strings.NewReader("data")
	var out h1.Request
	if err := out.Prepare(upload(io.NopCloser(body), 4), h1.Options{}); err != nil {
		t.Fatal(err)
	}
	body.ReadByte()
	if _, err := out.Encode(make([]byte, 0, 512)); !strings.Contains(errorText(err), "Body length 3") {
		t.Errorf("got %v", err)
	}
}

func TestAFailedBodyIsClosedOnceAndLeavesABrokenRequest(t *testing.T) {
	failing := func() io.Reader { return io.MultiReader(stream("ab"), iotest.ErrReader(errWire)) }
	for name, c := range map[string]struct {
		body   *watchedBody
		length int64
		want   string
	}{
		"sized, read error":    {&watchedBody{Reader: failing()}, 4, errWire.Error()},
		"chunked, read error":  {&watchedBody{Reader: failing()}, -1, errWire.Error()},
		"chunked, close error": {&watchedBody{Reader: stream("ab"), closeErr: errWire}, -1, errWire.Error()},
		"too short":            {&watchedBody{Reader: stream("ab")}, 4, "ContentLength=4 with Body length 2"},
	} {
		wire, err := transmit(upload(c.body, c.length), h1.Options{}, 512)
		if !strings.HasSuffix(errorText(err), c.want) || c.body.closes != 1 || isComplete(wire) {
			t.Errorf("%s: sent %q, closed %d times, got %v", name, wire, c.body.closes, err)
		}
	}
}

func TestAnOverlongBodyIsCountedButNotSent(t *testing.T) {
	wire, err := transmit(upload(io.NopCloser(iotest.OneByteReader(stream("dataGET /"))), 4), h1.Options{}, 512)
	if !strings.HasSuffix(wire, "\r\n\r\ndata") || !strings.HasSuffix(errorText(err), "ContentLength=4 with Body length 9") {
		t.Errorf("sent %q, got %v", wire, err)
	}
}

func TestAnEOFCausedByCloseBodyDoesNotEndTheRequest(t *testing.T) {
	body := new(watchedBody)
	out, head := encoded(t, upload(body, -1), h1.Options{})
	body.Reader = fakeio.ReaderFunc(func([]byte) (int, error) {
		out.CloseBody()
		return 0, io.EOF
	})
	var wire strings.Builder
	if err := out.Send(&wire, head); err == nil || body.closes != 1 || isComplete(wire.String()) {
		t.Errorf("sent %q, closed %d times, got %v", &wire, body.closes, err)
	}
}

func TestAWriteErrorComesBackUnchanged(t *testing.T) {
	for _, c := range []struct {
		length int64
		writes int
	}{{4, 2}, {-1, 3}} {
		for failing := range c.writes {
			body, left := &watchedBody{Reader: stream("data")}, failing
			out, head := encoded(t, upload(body, c.length), h1.Options{})
			err := out.Send(fakeio.WriterFunc(func(p []byte) (int, error) {
				left--
				if left < 0 {
					return 0, errWire
				}
				return len(p), nil
			}), head)
			if err != errWire || body.closes != 1 {
				t.Errorf("length %d, write %d: closed %d times, got %v", c.length, failing, body.closes, err)
			}
		}
	}
}

func TestEachReadIsWrittenAtOnceAndFinishingMarksTheLast(t *testing.T) {
	for length, want := range map[int64]string{
		4:  "ab|last cd|",
		-1: "2\r\nab\r\n|2\r\ncd\r\n|last 0\r\n\r\n|",
	} {
		parts := []string{"ab", "", "cd"}
		out, head := encoded(t, upload(io.NopCloser(fakeio.ReaderFunc(func(p []byte) (n int, err error) {
			n, parts = copy(p, parts[0]), parts[1:]
			if len(parts) == 0 {
				err = io.EOF
			}
			return n, err
		})), length), h1.Options{})
		var got string
		err := out.Send(fakeio.WriterFunc(func(p []byte) (int, error) {
			if out.Finishing() {
				got += "last "
			}
			got += string(p) + "|"
			return len(p), nil
		}), head)
		want = string(head) + "|" + want
		if got != want || err != nil {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	}
}

func TestTrailersThatAreFilledInLateAreChecked(t *testing.T) {
	for _, c := range []struct{ name, value, want string }{
		{"Sum", "1", "0\r\nSum: 1\r\n\r\n"},
		{"A\r\nB", "1", "0\r\n\r\n"},
		{"Sum", "secret\r\nC: 2", ""},
		{"Sum", "secret\x00", ""},
		{"content-length", "1", ""},
		{"Transfer-Encoding", "chunked", ""},
	} {
		req := upload(nil, -1)
		req.Trailer = http.Header{"Sum": nil}
		req.Body = io.NopCloser(fakeio.ReaderFunc(func([]byte) (int, error) {
			req.Trailer[c.name] = []string{c.value}
			return 0, io.EOF
		}))
		wire, err := transmit(req, h1.Options{}, 512)
		if !strings.HasSuffix(wire, "Trailer: Sum\r\n\r\n"+c.want) || (err == nil) != (c.want != "") || strings.Contains(errorText(err), "secret") {
			t.Errorf("%+v: sent %q, %v", c, wire, err)
		}
	}
}

// fileSink notes whether ReadFrom was given what sendfile needs.
type fileSink struct {
	strings.Builder
	gotFile bool
}

func (s *fileSink) ReadFrom(r io.Reader) (int64, error) {
	if limited, ok := r.(*io.LimitedReader); ok {
		_, s.gotFile = limited.R.(*os.File)
	}
	return io.Copy(&s.Builder, r)
}

func TestAFileReachesReadFrom(t *testing.T) {
	path := filepath.Join(t.TempDir(), "upload")
	if err := os.WriteFile(path, []byte("data"), 0o600); err != nil {
		t.Fatal(err)
	}
	file, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	out, head := encoded(t, upload(file, 4), h1.Options{})
	var sink fileSink
	if err := out.Send(&sink, head); err != nil || !sink.gotFile || sink.String() != string(head)+"data" {
		t.Errorf("sent %q, as a file %v: %v", sink.String(), sink.gotFile, err)
	}
	if err := file.Close(); !errors.Is(err, os.ErrClosed) {
		t.Error("the file was left open")
	}
}

func TestExpectHoldsTheBodyUntilAnAnswerOrTheTimeout(t *testing.T) {
	const timeout = time.Second
	for _, c := range []struct {
		name, reply string
		sent        bool
		after       time.Duration
	}{
		{"continue", "HTTP/1.1 100 Continue\r\n\r\n", true, 0},
		{"silence", "", true, timeout},
		{"other 1xx", "HTTP/1.1 103 Hints\r\n\r\n", true, timeout},
		{"final and persistent", okReply, true, 0},
		{"final and closing", "HTTP/1.1 417 No\r\nConnection: close\r\n\r\n", false, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			waits, began := 0, time.Now()
			trace := &httptrace.ClientTrace{Wait100Continue: func() { waits++ }}
			out, head := encoded(t, expecting(stream("data")), h1.Options{ContinueTimeout: timeout, Trace: trace})
			var in h1.Reader
			in.Reset(whole(c.reply), out, headLimit)
			go in.ReadHead(new(http.Response), nil)
			var wire strings.Builder
			err := out.Send(&wire, head)
			if err != nil || waits != 1 || isComplete(wire.String()) != c.sent || time.Since(began) != c.after {
				t.Errorf("%s: sent %q after %v, %v", c.name, &wire, time.Since(began), err)
			}
		})
	}
}

// If Send returned nil, Verdict would allow reuse while the server still waits for the body.
func TestCloseBodyDuringTheWaitForContinueFailsTheRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		out, head := encoded(t, expecting(stream("data")), h1.Options{ContinueTimeout: time.Hour})
		time.AfterFunc(time.Second, func() { out.CloseBody() })
		if err := out.Send(io.Discard, head); err == nil || time.Since(began) != time.Second {
			t.Errorf("got %v after %v", err, time.Since(began))
		}
	})
}

func TestProbeGivesUpOnASlowBodyAndLosesNothing(t *testing.T) {
	for timeout, want := range map[time.Duration]time.Duration{time.Hour: 200 * time.Millisecond, time.Millisecond: time.Millisecond} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), timeout)
			defer cancel()
			body, feed := io.Pipe()
			req, began := newRequest("GET").WithContext(ctx), time.Now()
			req.Body = body
			out, head := encoded(t, req, h1.Options{})
			out.Probe()
			if time.Since(began) != want {
				t.Errorf("two probes took %v, want %v", time.Since(began), want)
			}
			go func() {
				io.WriteString(feed, "late")
				feed.Close()
			}()
			var wire strings.Builder
			if err := out.Send(&wire, head); err != nil || !strings.HasSuffix(wire.String(), "chunked\r\n\r\n1\r\nl\r\n3\r\nate\r\n0\r\n\r\n") {
				t.Errorf("sent %q, %v", &wire, err)
			}
		})
	}
}

func TestAnErrorMetByTheProbeFailsTheSend(t *testing.T) {
	req := newRequest("GET")
	req.Body = io.NopCloser(iotest.ErrReader(errWire))
	if wire, err := transmit(req, h1.Options{}, 512); err != errWire || isComplete(wire) {
		t.Errorf("sent %q, %v", wire, err)
	}
}
