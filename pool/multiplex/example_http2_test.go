package multiplex_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"time"

	"github.com/silkpool/silkpool/pool/multiplex"
)

// This example sends 1,000 requests at once over at most four HTTP/2
// connections, to a server that allows 25 streams on each.
func Example_http2() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	server := newMeteredServer(25, func() {})
	defer server.Close()

	pool, err := multiplex.New[*http.ClientConn](multiplex.Config{MaxResources: 4, MaxWaiters: 1000})
	if err != nil {
		log.Fatal(err)
	}
	client := newH2Client(pool, server.Server)
	var cleanup sync.WaitGroup
	cleanup.Go(func() {
		for client.closeNextRetired(ctx) == nil {
		}
	})

	var requests sync.WaitGroup
	var served atomic.Int32
	for range 1000 {
		requests.Go(func() {
			if body, err := client.get(ctx, "/"); err == nil && body == "HTTP/2.0" {
				served.Add(1)
			}
		})
	}
	requests.Wait()

	if err := server.Config.Shutdown(ctx); err != nil {
		log.Fatal(err)
	}
	pool.Close()
	cleanup.Wait()

	connections, streams := server.peaks()
	fmt.Println("served:", served.Load())
	fmt.Println("at most 4 connections:", connections <= 4)
	fmt.Println("at most 25 streams on each:", streams <= 25)
	// Output:
	// served: 1000
	// at most 4 connections: true
	// at most 25 streams on each: true
}

// An h2Client sends requests to one server over pooled connections.
type h2Client struct {
	pool      *multiplex.Pool[*http.ClientConn]
	transport *http.Transport
	address   string
}

func newH2Client(pool *multiplex.Pool[*http.ClientConn], server *httptest.Server) *h2Client {
	return &h2Client{pool, server.Client().Transport.(*http.Transport), server.Listener.Addr().String()}
}

func (c *h2Client) get(ctx context.Context, path string) (string, error) {
	use, err := c.stream(ctx)
	if err != nil {
		return "", err
	}
	defer use.Release()
	body, err := c.send(ctx, use.Resource().Value(), http.MethodGet, path)
	if err != nil && ctx.Err() == nil {
		// A ClientConn does not announce GOAWAY, but refuses requests after it.
		use.Resource().Drain()
	}
	return body, err
}

// stream returns an active use, dialling whenever the pool asks for it.
func (c *h2Client) stream(ctx context.Context) (*multiplex.Use[*http.ClientConn], error) {
	for {
		use, construction, err := c.pool.Reserve(ctx)
		switch {
		case err != nil:
			return nil, err
		case construction != nil:
			if err := c.dial(ctx, construction); err != nil {
				return nil, err
			}
		case use.Activate() == nil:
			return use, nil
		}
	}
}

func (c *h2Client) dial(ctx context.Context, construction *multiplex.Construction[*http.ClientConn]) error {
	defer construction.Abort()
	conn, err := c.transport.NewClientConn(ctx, "https", c.address)
	if err != nil {
		return err
	}
	limit, err := c.streamLimit(ctx, conn)
	if err != nil {
		conn.Close()
		return err
	}
	resource := construction.Commit(conn, limit, multiplex.Unlimited)
	drainIfClosed := func(conn *http.ClientConn) {
		if conn.Err() != nil {
			resource.Drain()
		}
	}
	conn.SetStateHook(drainIfClosed)
	drainIfClosed(conn) // it may have closed before this hook was set
	return nil
}

// streamLimit makes one round trip, because a new connection only guesses the
// limit until the server's settings arrive, and they precede any response.
func (c *h2Client) streamLimit(ctx context.Context, conn *http.ClientConn) (int, error) {
	changed := make(chan struct{}, 1)
	conn.SetStateHook(func(*http.ClientConn) {
		select {
		case changed <- struct{}{}:
		default:
		}
	})
	if _, err := c.send(ctx, conn, http.MethodOptions, "/"); err != nil {
		return 0, err
	}
	for conn.InFlight() > 0 {
		select {
		case <-changed:
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
	return conn.Available(), nil
}

func (c *h2Client) send(ctx context.Context, conn *http.ClientConn, method, path string) (string, error) {
	req, err := http.NewRequestWithContext(ctx, method, "https://"+c.address+path, nil)
	if err != nil {
		return "", err
	}
	resp, err := conn.RoundTrip(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return string(body), err
}

// closeNextRetired never meets an abandoned use, since closing a response body
// resets its stream and get always releases.
func (c *h2Client) closeNextRetired(ctx context.Context) error {
	cleanup, err := c.pool.NextCleanup(ctx)
	if err != nil {
		return err
	}
	defer cleanup.Done()
	cleanup.Resource().Value().Close()
	return nil
}

// A meteredServer speaks HTTP/2, and records the load on each connection.
type meteredServer struct {
	*httptest.Server

	mu          sync.Mutex
	streams     map[string]int // by client address; an entry outlives its connection
	peakStreams int
}

// newMeteredServer starts a server that calls work for each GET.
func newMeteredServer(streamLimit int, work func()) *meteredServer {
	s := &meteredServer{streams: map[string]int{}}
	s.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.count(r.RemoteAddr, +1)
		defer s.count(r.RemoteAddr, -1)
		if r.Method == http.MethodGet {
			work()
		}
		io.WriteString(w, r.Proto)
	}))
	s.EnableHTTP2 = true
	s.Config.HTTP2 = &http.HTTP2Config{MaxConcurrentStreams: streamLimit}
	s.StartTLS()
	return s
}

func (s *meteredServer) count(client string, change int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.streams[client] += change
	s.peakStreams = max(s.peakStreams, s.streams[client])
}

// peaks returns the connections ever used, and the most streams at once on one.
func (s *meteredServer) peaks() (connections, streams int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.streams), s.peakStreams
}
