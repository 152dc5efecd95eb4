package compat_test

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/silkpool/silkpool/internal/test/wiretest"
)

const (
	unframed     = "Go-http-client/1.1\r\nAccept-Encoding: gzip\r\n\r\n"
	lastChunk    = "0\r\n\r\n"
	saysChunked  = "Transfer-Encoding: chunked\r\n…\r\n\r\n"
	saysNoLength = "Content-Length: 0\r\n"
)

func TestRequestBodiesAreFramedTheSame(t *testing.T) {
	framed := func(name, want, method string, body source, edits ...edit) scenario {
		return scenario{name: name, act: twice(method, body, edits...), shows: gotOK + "…" + reused + "…" + want}
	}
	buffer := func(*session) io.Reader { return bytes.NewBufferString("abc") }
	dataWithEOF := func(s *session) io.Reader { return s.counted(iotest.DataErrReader(strings.NewReader("abc"))) }
	scenarios := []scenario{
		framed("nil POST", saysNoLength, "POST", nil),
		framed("nil PUT", saysNoLength, "PUT", nil),
		framed("nil PATCH", saysNoLength, "PATCH", nil),
		framed("nil DELETE", unframed, "DELETE", nil),
		framed("NoBody with a length", saysNoLength, "POST", noBody, length(7)),
		framed("NoBody GET", unframed, "GET", noBody, length(-1)),
		framed("string", "Content-Length: 3\r\n…\r\n\r\nabcPOST", "POST", inMemory("abc")),
		framed("buffer", "Content-Length: 3\r\n…\r\n\r\nabcGET", "GET", buffer),
		framed("large string", "Content-Length: 300000\r\n", "PUT", inMemory(strings.Repeat("abc", 100_000))),
		framed("string of unknown length", saysChunked+chunk("abc")+lastChunk, "POST", inMemory("abc"), length(-1)),
		framed("sized stream", "Content-Length: 4\r\n…\r\n\r\nabcdPUT", "PUT", stream("ab", "cd"), length(4)),
		framed("a chunk for each read", saysChunked+chunk("ab")+chunk("cde")+lastChunk, "POST", stream("ab", "cde")),
		framed("reads of 32 KiB", saysChunked+"8000\r\n", "POST", stream(strings.Repeat("x", 70_000))),
		framed("any negative length", saysChunked+chunk("ab")+lastChunk, "POST", stream("ab"), length(-9)),
		framed("empty POST stream", saysChunked+lastChunk, "POST", stream()),
		framed("data with EOF", saysChunked+chunk("abc")+lastChunk, "POST", dataWithEOF),
		framed("sized data with EOF", "\r\n\r\nabcPOST", "POST", dataWithEOF, length(3)),
		framed("empty reads make no chunk", saysChunked+chunk("abc")+lastChunk, "POST", stutters),
		framed("chunked over a length", saysChunked+chunk("abc")+lastChunk, "POST", inMemory("abc"), coding("chunked")),
		framed("chunked NoBody", saysChunked+lastChunk, "POST", noBody, coding("chunked")),
		framed("chunked nil", saysNoLength, "POST", nil, coding("chunked")),
		framed("identity NoBody DELETE", saysNoLength, "DELETE", noBody, coding("identity")),
		framed("identity NoBody GET", unframed, "GET", noBody, coding("identity")),
		framed("identity with a length", "Content-Length: 3\r\n", "POST", inMemory("abc"), coding("identity")),
		framed("trailers force no chunks", "Content-Length: 3\r\nAccept", "POST", inMemory("abc"), trailer("A", "1")),
		framed("trailers", "Trailer: A,B\r\n…0\r\nB: 2\r\nB: 3\r\na: 1\r\n\r\n", "POST", stream("x"),
			func(r *http.Request) { r.Trailer = http.Header{"a": {"1"}, "B": {"2", "3"}} }),
		{name: "late trailers", act: setTrailersAtEOF("1"), shows: "Trailer: Sum\r\n…0\r\nLate: yes\r\nSum: 1\r\n\r\n"},
		{name: "file", act: twice("PUT", file, length(fileSize)), shows: gotOK + "…" + reused},
		{name: "file of unknown length", act: twice("PUT", file), shows: gotOK + "…" + reused + "…" + saysChunked},
	}
	for _, method := range []string{"GET", "DELETE", "OPTIONS", "PROPFIND", "SEARCH"} {
		scenarios = append(scenarios,
			framed("probed "+method, saysChunked+"…c\r\n"+lastChunk, method, stream("a", "bc")),
			framed("probed empty "+method, unframed, method, stream()))
	}
	compare(t, scenarios)
}

func stutters(s *session) io.Reader {
	data, empty := strings.NewReader("abc"), false
	return s.counted(readFunc(func(p []byte) (int, error) {
		empty = !empty
		if empty {
			return 0, nil
		}
		return data.Read(p)
	}))
}

func setTrailersAtEOF(sum string) func(*session) {
	return func(s *session) {
		late := http.Header{"Sum": nil}
		body := s.counted(readFunc(func([]byte) (int, error) {
			late["Sum"], late["Late"], late["Bad Name"] = []string{sum}, []string{"yes"}, []string{"x"}
			return 0, io.EOF
		}))
		s.fetch(s.request("POST", body, func(r *http.Request) { r.Trailer = late }))
	}
}

const fileSize = 100_000

func file(s *session) io.Reader {
	name := filepath.Join(s.t.TempDir(), "upload")
	if err := os.WriteFile(name, bytes.Repeat([]byte("0123456789"), fileSize/10), 0o600); err != nil {
		s.t.Fatal(err)
	}
	f, err := os.Open(name)
	if err != nil {
		s.t.Fatal(err)
	}
	return f
}

// fileSpotter sees whether a connection's ReadFrom gets what sendfile needs.
type fileSpotter struct {
	net.Conn
	notes *journal
}

func (c fileSpotter) ReadFrom(r io.Reader) (int64, error) {
	if limited, ok := r.(*io.LimitedReader); ok {
		if _, ok := limited.R.(*os.File); ok {
			c.notes.add("ReadFrom got a file, limited to %d", limited.N)
		}
	}
	return io.Copy(c.Conn, r)
}

func TestFilesReachSendfile(t *testing.T) {
	spot := decorate(func(s *session, c net.Conn) net.Conn { return fileSpotter{c, &s.notes} })
	compare(t, []scenario{{name: "known length", plain: true, act: inTurn(spot, once("PUT", file, length(fileSize))),
		shows: "ReadFrom got a file, limited to 100000\n…" + gotOK}})
}

type writeCounter struct {
	net.Conn
	notes *journal
}

func (c writeCounter) Write(p []byte) (int, error) {
	c.notes.add("write of %d", len(p))
	return c.Conn.Write(p)
}

func TestSmallRequestsTakeOneWrite(t *testing.T) {
	count := decorate(func(s *session, c net.Conn) net.Conn { return writeCounter{c, &s.notes} })
	compare(t, []scenario{
		{name: "no body", plain: true, needs: staysWritable, act: inTurn(count, twice("GET", nil)), shows: "write of 92\nresponse"},
		{name: "body in memory", plain: true, needs: staysWritable, act: inTurn(count, twice("POST", inMemory("abc"))), shows: "write of 115\nresponse"},
	})
}

func TestUploadsFlowAsTheyAreRead(t *testing.T) {
	compare(t, []scenario{
		{name: "chunked", serve: signalAtEachStep, act: feedOnSignal("POST", -1), shows: gotOK},
		{name: "sized", serve: signalAtEachStep, act: feedOnSignal("POST", 2), shows: gotOK},
		{name: "after the probe gives up", serve: signalAtEachStep, act: feedOnSignal("GET", -1), shows: gotOK + "…" + saysChunked},
	})
}

// signalAtEachStep signals the client for the head and for each byte of the body.
func signalAtEachStep(p *peer) {
	req := p.Head()
	for err := error(nil); req != nil && err == nil; _, err = io.ReadFull(req.Body, make([]byte, 1)) {
		p.signalClient()
	}
	p.Send(wiretest.OK)
	p.AwaitClose()
}

func feedOnSignal(method string, size int64) func(*session) {
	return func(s *session) {
		data := iotest.OneByteReader(strings.NewReader("ab"))
		s.fetch(s.request(method, s.counted(readFunc(func(p []byte) (int, error) {
			select {
			case <-s.fromServer:
				return data.Read(p)
			case <-time.After(patience):
				return 0, errMine
			}
		})), length(size)))
	}
}

func TestFaultyBodiesFailTheSame(t *testing.T) {
	silent := func(p *peer) { p.AwaitClose() }
	closeFails := func(s *session) io.Reader {
		b := s.counted(strings.NewReader("abc"))
		b.closeErr = errMine
		return b
	}
	compare(t, []scenario{
		{name: "too short", serve: silent, act: once("POST", stream("abc"), length(5)), shows: "http: ContentLength=5 with Body length 3…closes: 1"},
		{name: "too long", serve: silent, act: once("POST", stream("abc", "defg"), length(2)), shows: "http: ContentLength=2 with Body length 7…\r\n\r\nab<end>"},
		{name: "read fails, no last chunk", serve: silent, act: once("POST", failsAfter("abc")), shows: "[==errMine]…closes: 1…" + chunk("abc") + "<end>"},
		{name: "read fails in the probe", serve: silent, act: once("GET", failsAfter("")), shows: "[==errMine]…closes: 1"},
		{name: "Close fails", serve: silent, act: once("POST", closeFails), shows: "errMine…closes: 1…" + chunk("abc") + "<end>"},
		{name: "dial fails", tune: dialWith(failToDial), act: once("POST", stream("abc")), shows: "[==errMine]…closes: 1"},
		{name: "no reply", serve: answerAndClose(""), act: once("POST", stream("abc")), shows: "[==EOF]…closes: 1"},
		{name: "closed before a failure returns", serve: silent, act: func(s *session) {
			s.send(s.request("POST", failsAfter("abc")(s)))
			s.note("closed on return: %d", s.bodies[0].closes.Load())
		}, shows: "closed on return: 1"},
	})
}

func failToDial(context.Context, dialer) (net.Conn, error) { return nil, errMine }

// dialer makes the connection that a scenario would otherwise have got.
type dialer func() (net.Conn, error)

func dialWith(dial func(context.Context, dialer) (net.Conn, error)) func(*http.Transport) {
	return func(t *http.Transport) {
		inUse := &t.DialContext
		if *inUse == nil {
			inUse = &t.DialTLSContext
		}
		usual := *inUse
		*inUse = func(ctx context.Context, network, addr string) (net.Conn, error) {
			return dial(ctx, func() (net.Conn, error) { return usual(ctx, network, addr) })
		}
	}
}
