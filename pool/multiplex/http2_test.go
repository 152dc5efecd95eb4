package multiplex_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/silkpool/silkpool/internal/test/wait"
	"github.com/silkpool/silkpool/pool/multiplex"
)

const (
	maxConnections = 4
	burst          = 1000
)

// An h2Rig is the example's client, and a server that holds every request until
// letGo is called.
type h2Rig struct {
	t       *testing.T
	ctx     context.Context
	server  *meteredServer
	client  *h2Client
	arrived chan struct{}
	results chan error
	letGo   func()
}

func newH2Rig(t *testing.T, streamLimit int) *h2Rig {
	pool, err := multiplex.New[*http.ClientConn](multiplex.Config{MaxResources: maxConnections, MaxWaiters: burst})
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	gate := make(chan struct{})
	r := &h2Rig{
		t: t, ctx: ctx,
		arrived: make(chan struct{}, burst),
		results: make(chan error, burst),
		letGo:   sync.OnceFunc(func() { close(gate) }),
	}
	r.server = newMeteredServer(streamLimit, func() {
		r.arrived <- struct{}{}
		<-gate
	})
	r.client = newH2Client(pool, r.server.Server)
	t.Cleanup(func() {
		cancel()
		r.letGo()
		pool.Close()
		wait.Receive(t, wait.Async(func() error {
			for r.client.closeNextRetired(context.Background()) == nil {
			}
			return nil
		}))
		r.server.Close()
	})
	return r
}

// send starts n requests, and returns when the server holds the given number.
func (r *h2Rig) send(n, held int) {
	for range n {
		go func() {
			body, err := r.client.get(r.ctx, "/")
			if err == nil && body != "HTTP/2.0" {
				err = fmt.Errorf("body is %q", body)
			}
			r.results <- err
		}()
	}
	for range held {
		select {
		case <-r.arrived:
		case err := <-r.results:
			r.t.Fatalf("a request ended early: %v", err)
		case <-r.ctx.Done():
			r.t.Fatal("gave up waiting for the requests to arrive")
		}
	}
}

func (r *h2Rig) wantServed(n int) {
	r.t.Helper()
	for range n {
		if err := wait.Receive(r.t, r.results); err != nil {
			r.t.Fatal(err)
		}
	}
}

// awaitCounts has to poll: joining the queue is not an event that a caller sees.
func (r *h2Rig) awaitCounts(want multiplex.Counts) {
	r.t.Helper()
	for r.client.pool.Counts() != want {
		if r.ctx.Err() != nil {
			r.t.Fatalf("counts\n got %+v\nwant %+v", r.client.pool.Counts(), want)
		}
		runtime.Gosched()
	}
}

func TestHTTP2ServesABurstOnFourConnections(t *testing.T) {
	// One limit is below net/http's first guess of 100, and one fits the whole burst.
	for _, limit := range []int{25, burst / maxConnections} {
		t.Run(fmt.Sprint("streams=", limit), func(t *testing.T) {
			r := newH2Rig(t, limit)
			held := maxConnections * limit
			r.send(burst, held)
			// The excess must wait in the pool, not inside a connection.
			r.awaitCounts(multiplex.Counts{Live: maxConnections, Active: held, Waiting: burst - held})
			r.letGo()
			r.wantServed(burst)

			connections, streams := r.server.peaks()
			if connections != maxConnections || streams != limit {
				t.Errorf("server saw %d connections and up to %d streams, want %d and %d",
					connections, streams, maxConnections, limit)
			}
		})
	}
}

func TestHTTP2GracefulShutdownFinishesStreamsAndRetiresConnections(t *testing.T) {
	const limit, held = 25, 25 * maxConnections
	r := newH2Rig(t, limit)
	r.send(held, held)

	r.server.Config.RegisterOnShutdown(r.letGo)
	if err := r.server.Config.Shutdown(r.ctx); err != nil {
		t.Fatal(err)
	}
	r.wantServed(held)

	// The pool is still open, so these retirements come from the connections.
	for range maxConnections {
		if err := r.client.closeNextRetired(r.ctx); err != nil {
			t.Fatal(err)
		}
	}
	if got := r.client.pool.Counts(); got != (multiplex.Counts{}) {
		t.Errorf("counts are %+v, want none", got)
	}
}

func TestHTTP2FailedDialAbortsItsConstruction(t *testing.T) {
	r := newH2Rig(t, 1)
	unreachable := errors.New("unreachable")
	r.client.transport.DialContext = func(context.Context, string, string) (net.Conn, error) {
		return nil, unreachable
	}
	if _, err := r.client.get(r.ctx, "/"); !errors.Is(err, unreachable) {
		t.Errorf("error is %v, want %v", err, unreachable)
	}
	if got := r.client.pool.Counts(); got != (multiplex.Counts{}) {
		t.Errorf("counts are %+v, want none", got)
	}
}
