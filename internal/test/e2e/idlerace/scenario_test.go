//go:build linux

package idlerace_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync"
	"testing"
	"time"

	"github.com/silkpool/silkpool"
	"github.com/silkpool/silkpool/internal/test/slowwire"
	"github.com/silkpool/silkpool/internal/test/testcert"
	"github.com/silkpool/silkpool/internal/test/wiretest"
)

// scenario is one request that meets one misbehaving server. Only setting and
// server are required.
type scenario struct {
	setting
	server server

	roundTrip time.Duration
	idle      time.Duration // how long a reused connection has been idle
	relay     relay
	serverTLS func(*tls.Config)
	config    func(*silkpool.Config, *slowwire.Link)
	request   func(*http.Request)
}

// fixture is a scenario whose server is up, and whose connection is idle if it is to be reused.
type fixture struct {
	scenario
	t         *testing.T
	link      *slowwire.Link
	url       string
	transport *silkpool.Transport
	client    *http.Client
	origin    *wiretest.Server
	secrets   keyLog

	// The client and the server's first connection close these, in this order.
	ready, mayCross, crossed, returned chan struct{}

	served chan struct{} // closed when the server is done with that connection
	saw    bool          // whether it read any of the request; set before served closes
}

// outcome is what both ends know afterwards.
type outcome struct {
	status      int
	err         error
	unprocessed bool
	notSent     bool
	saw         bool
}

func (o outcome) String() string {
	return fmt.Sprintf("status %d, error %v, Unprocessed %t, NotSent %t, the server saw the request %t",
		o.status, o.err, o.unprocessed, o.notSent, o.saw)
}

// run runs the scenario under a Receipt.
func (sc scenario) run(t *testing.T) outcome {
	t.Helper()
	return sc.start(t).run(t.Context())
}

func (sc scenario) start(t *testing.T) *fixture {
	t.Helper()
	if sc.roundTrip == 0 {
		sc.roundTrip = roundTrip
	}
	s := &fixture{
		scenario: sc, t: t, link: slowwire.TestLink(t, sc.roundTrip),
		ready: make(chan struct{}), mayCross: make(chan struct{}), crossed: make(chan struct{}),
		returned: make(chan struct{}), served: make(chan struct{}),
	}
	s.startServer()
	s.makeClient()
	if s.reused {
		_, err := s.post(t.Context(), s.url, nil)
		check(t, err)
		time.Sleep(s.idle)
	}
	return s
}

func listen(t *testing.T, addr string) net.Listener {
	t.Helper()
	var config net.ListenConfig
	config.SetMultipathTCP(true) // plain TCP unless the client asks for it
	ln, err := config.Listen(t.Context(), "tcp", addr)
	check(t, err)
	return ln
}

func (s *fixture) startServer() {
	var config *tls.Config
	s.url = "http://" + s.link.DialAddr
	if s.protocol != plain {
		s.url = "https://" + s.link.DialAddr
		config = testcert.Server()
		config.MaxVersion, config.KeyLogWriter = s.protocol.version, &s.secrets
		if s.serverTLS != nil {
			s.serverTLS(config)
		}
	}
	var ln net.Listener
	if s.relay == nil {
		ln = listen(s.t, s.link.ListenAddr)
	} else {
		ln = s.relay(s.t, s.link)
	}
	s.origin = wiretest.ServeOn(s.t, ln, config, s.serve)
}

func (s *fixture) makeClient() {
	config := silkpool.Config{TLSClientConfig: testcert.Client()}
	config.TLSClientConfig.ServerName = "origin.test"
	if s.config != nil {
		s.config(&config, s.link)
	}
	s.transport = silkpool.New(config)
	s.t.Cleanup(func() { s.transport.Close() })
	s.client = &http.Client{Transport: s.transport}
}

// serve runs the server's steps on the first connection, and answers "ok" on the others.
func (s *fixture) serve(c *wiretest.Conn) {
	if c.N > 1 {
		wiretest.Reply(wiretest.OK)(c)
		return
	}
	p := &peer{Conn: c, link: s.link, secrets: &s.secrets, returned: s.returned, testEnded: s.t.Context().Done()}
	defer func() {
		s.saw = p.saw
		close(s.served)
	}()
	if session, ok := c.Conn.(*tls.Conn); ok {
		session.Handshake()
	}
	if s.reused && c.Request() != nil {
		c.Send(wiretest.OK)
	}
	close(s.ready)
	select {
	case <-s.mayCross:
	case <-s.t.Context().Done():
		return
	}
	p.do(s.server.crossing)
	close(s.crossed)
	p.do(s.server.then)
}

// cross keeps the client from writing until the server's crossing steps are on the wire.
func (s *fixture) cross() {
	if !await(s.t, s.ready, "the server to be ready") {
		return
	}
	closeHeld := s.link.Hold()
	close(s.mayCross)
	crossed := await(s.t, s.crossed, "the server's crossing steps")
	if crossed && s.server.closes {
		await(s.t, closeHeld, "the server's close to reach the wire")
	}
}

// withCrossing makes a request cross once it has its connection.
func (s *fixture) withCrossing(ctx context.Context) context.Context {
	cross := sync.OnceFunc(s.cross)
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { cross() }})
}

// send makes the request under test.
func (s *fixture) send(ctx context.Context) (status int, err error) {
	defer close(s.returned)
	return s.post(s.withCrossing(ctx), s.url, s.body.open())
}

func (s *fixture) post(ctx context.Context, url string, body io.Reader) (status int, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, body)
	check(s.t, err)
	if body != nil && s.request != nil {
		s.request(req)
	}
	resp, err := s.client.Do(req)
	if err != nil {
		return 0, err
	}
	defer resp.Body.Close()
	_, err = io.Copy(io.Discard, resp.Body)
	return resp.StatusCode, err
}

// run makes the request under test with a new Receipt, and waits for the server to finish.
func (s *fixture) run(ctx context.Context) outcome {
	s.t.Helper()
	ctx, receipt := silkpool.WithReceipt(ctx)
	var o outcome
	o.status, o.err = s.send(ctx)
	o.unprocessed, o.notSent = receipt.Unprocessed(), receipt.NotSent()
	if counts := s.transport.Counts(); counts.Leased+counts.Opening > 0 {
		s.t.Errorf("a slot is still held after the request: %+v", counts)
	}
	if !await(s.t, s.served, "the server to finish") {
		s.t.Fatal(o)
	}
	o.saw = s.saw
	s.t.Log(o)
	return o
}

// expectProved wants a failed request that was written, and yet is proved unprocessed.
func expectProved(t *testing.T, sc scenario) {
	t.Helper()
	eventually(t, "a proof", func() bool {
		s := sc.start(t)
		o := s.run(t.Context())
		if o.err == nil || o.notSent || o.saw || s.origin.Accepted() != 1 {
			t.Fatalf("%v, on %d connections; want one write that fails unseen", o, s.origin.Accepted())
		}
		return o.unprocessed
	})
}

// expectMaybe wants a request that is not proved unprocessed.
func expectMaybe(t *testing.T, sc scenario) outcome {
	t.Helper()
	o := sc.run(t)
	if o.unprocessed || o.notSent {
		t.Errorf("%v; want maybe", o)
	}
	return o
}
