package compat_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/silkpool/silkpool/internal/test/testcert"
	"github.com/silkpool/silkpool/internal/test/wait"
	"github.com/silkpool/silkpool/internal/test/wiretest"
)

// patience bounds the wait for an event that must come.
const patience = 20 * time.Second

// session is the client's side of one run of a scenario.
type session struct {
	t         *testing.T
	link      *link
	transport transport
	origin    string // whatever its host, a dial reaches listener
	listener  net.Listener
	ctx       context.Context
	wrap      func(*session, net.Conn) net.Conn // see decorate
	margin    time.Duration                     // for what must happen in time; see scenario.rerun
	hung      context.Context                   // ends if the run outlasts patience

	dials      atomic.Int32
	ended      chan *peer
	fromServer chan struct{} // signals to the client
	fromClient chan struct{} // signals to the server
	bodies     []*countedBody
	uploaded   bool

	notes, dialed, writeEvents, readEvents journal
}

// run runs the scenario once. slowUpload tells that it sent a request body, and
// took long enough to have missed uploadWait.
func (sc scenario) run(t *testing.T, l *link, via side, margin time.Duration) (_ transcript, slowUpload bool) {
	s := &session{
		t: t, link: l, listener: l.newListener(t), margin: margin, ctx: context.Background(), origin: "http://origin.test",
		ended: make(chan *peer, 64), fromServer: make(chan struct{}, 64), fromClient: make(chan struct{}, 64),
	}
	if l.https() {
		s.origin = "https://origin.test"
	}
	if l.traced {
		s.ctx = httptrace.WithClientTrace(t.Context(), traceInto(&s.writeEvents, &s.readEvents))
	}
	defer s.limitTime()()
	wiretest.ServeOn(t, s.listener, nil, func(c *wiretest.Conn) { s.serve(c, sc.serve) })
	s.transport = via(s.settings(sc.tune))
	defer s.transport.CloseIdleConnections()
	if sc.act == nil {
		sc.act = twice(http.MethodGet, nil)
	}
	start := time.Now()
	sc.act(s)
	slowUpload = s.uploaded && time.Since(start) >= uploadWait
	return s.conclude(sc.racy), slowUpload
}

// limitTime ends s.hung after patience. That closes every connection, so that a
// stuck request returns. The result stops the clock, and fails a test that hung.
func (s *session) limitTime() (stop func()) {
	hung, markHung := context.WithCancel(context.Background())
	s.hung = hung
	timer := time.AfterFunc(patience, markHung)
	return func() {
		if !timer.Stop() {
			s.link.hung.Store(true)
			s.t.Fatalf("hung for %v, until its connections were closed:\n%s", patience, s.notes.read().text())
		}
	}
}

func (s *session) settings(tune func(*http.Transport)) *http.Transport {
	settings := &http.Transport{TLSClientConfig: testcert.Client()}
	if s.link.tls == byDialTLSContext {
		settings.DialTLSContext = s.dial
	} else {
		settings.DialContext = s.dial
	}
	if tune != nil {
		tune(settings)
	}
	return settings
}

func (s *session) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	s.dialed.add("dialed %s %s", network, addr)
	raw, err := connect(ctx, s.listener)
	if err != nil {
		return nil, err
	}
	s.dials.Add(1)
	context.AfterFunc(s.hung, func() { raw.Close() })
	c, err := s.link.addLayers(ctx, raw)
	if err == nil && s.wrap != nil {
		c = s.wrap(s, c)
	}
	return c, err
}

// decorate passes the connections dialled from now on through wrap.
func decorate(wrap func(*session, net.Conn) net.Conn) func(*session) {
	return func(s *session) { s.wrap = wrap }
}

// conclude waits for every request body and connection to be closed.
func (s *session) conclude(racy bool) transcript {
	for _, b := range s.bodies {
		wait.Receive(s.t, b.closed)
	}
	s.transport.CloseIdleConnections()
	peers := make([]*peer, s.dials.Load())
	for i := range peers {
		peers[i] = wait.Receive(s.t, s.ended)
	}
	slices.SortFunc(peers, func(a, b *peer) int { return a.N - b.N })
	for _, b := range s.bodies {
		s.note("request body closes: %d", b.closes.Load())
	}
	s.note("connections: %d", len(peers))
	for _, p := range peers {
		s.note("wire: %s<end>", p.received(racy))
	}
	return slices.Concat(s.notes.read(), s.dialed.read(), s.writeEvents.read(), s.readEvents.read())
}

func (s *session) awaitServer()  { wait.Receive(s.t, s.fromServer) }
func (s *session) signalServer() { s.fromClient <- struct{}{} }

// onServerSignal runs f on another goroutine, once the server signals.
func (s *session) onServerSignal(f func()) {
	go func() {
		select {
		case <-s.fromServer:
			f()
		case <-s.t.Context().Done():
		}
	}()
}

func (s *session) note(format string, args ...any) { s.notes.add(format, args...) }

func (s *session) request(method string, body io.Reader, edits ...edit) *http.Request {
	req, err := http.NewRequestWithContext(s.ctx, method, s.origin+"/", body)
	if err != nil {
		s.t.Fatal(err)
	}
	s.uploaded = s.uploaded || body != nil
	for _, change := range edits {
		change(req)
	}
	return req
}

// send notes the response's head, or the error and then returns nil.
func (s *session) send(req *http.Request) *http.Response {
	resp, err := s.transport.RoundTrip(req)
	if err != nil {
		s.note("failed: %s", describeError(err))
		return nil
	}
	s.note("%s sameRequest=%t", describeHead(resp), resp.Request == req)
	return resp
}

// open is send for a request that must get a response.
func (s *session) open(req *http.Request) *http.Response {
	resp := s.send(req)
	if resp == nil {
		s.t.Fatalf("no response:\n%s", s.notes.read().text())
	}
	return resp
}

// finish notes the rest of a response, if there is one, and closes it.
func (s *session) finish(resp *http.Response) {
	if resp != nil {
		s.note("%s", describeRest(resp))
	}
}

func (s *session) fetch(req *http.Request) { s.finish(s.send(req)) }
func (s *session) get(edits ...edit)       { s.fetch(s.request(http.MethodGet, nil, edits...)) }

// read notes the result of one Read.
func (s *session) read(body io.Reader, size int) {
	buf := make([]byte, size)
	n, err := body.Read(buf)
	s.note("read %q: %s", buf[:n], describeError(err))
}

// journal is a transcript that several goroutines write.
type journal struct {
	mu    sync.Mutex
	lines transcript
}

func (j *journal) add(format string, args ...any) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.lines = append(j.lines, scrub(fmt.Sprintf(format, args...)))
}

func (j *journal) read() transcript {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.lines)
}
