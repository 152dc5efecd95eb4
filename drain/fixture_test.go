package drain_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/silkpool/silkpool"
	"github.com/silkpool/silkpool/drain"
	"github.com/silkpool/silkpool/internal/test/fakeio"
	"github.com/silkpool/silkpool/internal/test/wait"
	"github.com/silkpool/silkpool/internal/test/wiretest"
)

const (
	longTimeout  = 20 * time.Second      // must not pass during a test
	shortTimeout = 20 * time.Millisecond // is meant to pass

	statusOK    = "HTTP/1.1 200 OK\r\n"
	gzipCoded   = "Content-Encoding: gzip\r\n"
	chunkedHead = "Transfer-Encoding: chunked\r\nTrailer: Digest\r\n\r\n"
	lastChunk   = "0;last\r\nDigest: abc\r\n\r\n"
)

// reply is a response in two parts. The server holds rest back until the client
// has the response, so that the body is streamed and its position is known.
type reply struct {
	first  string // the head, and any of the body that comes with it
	read   int    // how much the caller reads before draining
	rest   string
	hangUp bool
}

// framing frames a payload, of which lead comes with the head.
type framing func(fields, lead, rest string) reply

func sized(fields, lead, rest string) reply {
	return reply{first: fmt.Sprintf("%s%sContent-Length: %d\r\n\r\n%s", statusOK, fields, len(lead)+len(rest), lead), rest: rest}
}

func chunked(fields, lead, rest string) reply {
	half := len(rest) / 2
	return reply{first: statusOK + fields + chunkedHead + chunk(lead), rest: chunk(rest[:half]) + chunk(rest[half:]) + lastChunk}
}

func closeDelimited(fields, lead, rest string) reply {
	return reply{first: statusOK + fields + "\r\n" + lead, rest: rest, hangUp: true}
}

func chunk(data string) string {
	if data == "" {
		return ""
	}
	return fmt.Sprintf("%x;name=value\r\n%s\r\n", len(data), data)
}

func (r reply) afterReading(n int) reply {
	r.read = n
	return r
}

// stalled never sends the last byte.
func (r reply) stalled() reply {
	r.rest, r.hangUp = r.rest[:len(r.rest)-1], false
	return r
}

// whole sends everything in one write.
func (r reply) whole() reply {
	r.first, r.rest = r.first+r.rest, ""
	return r
}

func filler(n int) string { return strings.Repeat("x", n) }

// gzipped encodes lead and rest as one stream, cut where lead can be decoded.
func gzipped(lead, rest string) (wireLead, wireRest string) {
	var wire bytes.Buffer
	w, _ := gzip.NewWriterLevel(&wire, gzip.BestSpeed)
	io.WriteString(w, lead)
	w.Flush()
	cut := wire.Len()
	io.WriteString(w, rest)
	w.Close()
	return wire.String()[:cut], wire.String()[cut:]
}

func withBadChecksum(wire string) string {
	corrupt := []byte(wire)
	corrupt[len(corrupt)-8] ^= 1
	return string(corrupt)
}

// middleware is a RoundTripper that replaces each response's Body.
type middleware struct {
	next http.RoundTripper
	wrap func(io.ReadCloser) io.ReadCloser
}

func (m middleware) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := m.next.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	clone := *resp
	clone.Body = m.wrap(resp.Body)
	return &clone, nil
}

func teed(body io.ReadCloser) io.ReadCloser {
	return fakeio.ReadCloser(io.TeeReader(body, io.Discard), body)
}

// eachWrapping runs test with each kind of client that a drain must be exact behind.
func eachWrapping(t *testing.T, test func(*testing.T, *rig)) {
	for name, wrap := range map[string]func(*http.Client){
		"bare":           func(*http.Client) {},
		"Client.Timeout": func(c *http.Client) { c.Timeout = longTimeout },
		"middleware":     func(c *http.Client) { c.Transport = middleware{c.Transport, teed} },
		"both":           func(c *http.Client) { c.Transport, c.Timeout = middleware{c.Transport, teed}, longTimeout },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, silkpool.Config{})
			wrap(r.client)
			test(t, r)
		})
	}
}

// rig is a client and a server that sends it one scripted reply at a time.
type rig struct {
	t         *testing.T
	transport *silkpool.Transport
	client    *http.Client
	server    *wiretest.Server
	replies   chan reply
	goOn      chan struct{}
}

func newRig(t *testing.T, cfg silkpool.Config) *rig {
	r := &rig{t: t, transport: silkpool.New(cfg), replies: make(chan reply, 1), goOn: make(chan struct{})}
	r.client = &http.Client{Transport: r.transport}
	r.server = wiretest.Serve(t, r.serve)
	t.Cleanup(func() { r.transport.Close() })
	return r
}

func (r *rig) serve(c *wiretest.Conn) {
	for c.Request() != nil {
		next := <-r.replies
		c.Send(next.first)
		if next.rest != "" {
			select {
			case <-r.goOn:
				c.Send(next.rest)
			case <-r.t.Context().Done():
			}
		}
		if next.hangUp {
			return
		}
	}
}

func (r *rig) get(answer reply) *http.Response {
	r.t.Helper()
	return r.do(r.t.Context(), http.MethodGet, answer)
}

// do returns the response with answer.read bytes read, and the rest on its way.
func (r *rig) do(ctx context.Context, method string, answer reply) *http.Response {
	r.t.Helper()
	wait.Send(r.t, r.replies, answer)
	req, _ := http.NewRequestWithContext(ctx, method, r.server.URL, nil)
	resp, err := r.client.Do(req)
	if err != nil {
		r.t.Fatal(err)
	}
	if _, err := io.ReadFull(resp.Body, make([]byte, answer.read)); err != nil {
		r.t.Fatal(err)
	}
	if answer.rest != "" {
		wait.Send(r.t, r.goOn, struct{}{})
	}
	return resp
}

// wantReuse checks that the slot is free, that the next request works, and
// whether the server sees it on the same connection.
func (r *rig) wantReuse(want bool) {
	r.t.Helper()
	if counts := r.transport.Counts(); counts.Leased != 0 || (counts.Idle == 1) != want {
		r.t.Errorf("counts are %+v, want none leased and an idle one: %t", counts, want)
	}
	before := r.server.Accepted()
	resp := r.get(reply{first: wiretest.OK})
	defer resp.Body.Close()
	if body, err := io.ReadAll(resp.Body); string(body) != "ok" || err != nil {
		r.t.Errorf("the next response is %q, %v", body, err)
	}
	if reused := r.server.Accepted() == before; reused != want {
		r.t.Errorf("the next request reused the connection: %t, want %t", reused, want)
	}
}

func (r *rig) wantDrained(resp *http.Response, maxBytes int64, want drain.Result) {
	r.t.Helper()
	if got, err := drain.Response(wait.Context(r.t, longTimeout), resp, maxBytes); got != want || err != nil {
		r.t.Errorf("drain = %+v, %v, want %+v", got, err, want)
	}
	r.wantReuse(want.Reusable)
}

// wantFailure checks that a drain fails and costs the connection.
func (r *rig) wantFailure(ctx context.Context, resp *http.Response, maxBytes int64, want error) drain.Result {
	r.t.Helper()
	got, err := drain.Response(ctx, resp, maxBytes)
	if !errors.Is(err, want) || got.Reusable {
		r.t.Errorf("drain = %+v, %v, want no reuse and %v", got, err, want)
	}
	r.wantReuse(false)
	return got
}

func (r *rig) wantClosedAs(reason string) {
	r.t.Helper()
	if closed := r.transport.Stats().Closed; closed[reason] != 1 {
		r.t.Errorf("Stats.Closed = %v, want one %s", closed, reason)
	}
}
