package sdk

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"sync/atomic"
	"testing"

	"github.com/silkpool/silkpool"
)

// A call is one operation of an SDK, such as a charge or an upload.
type call func(context.Context) error

// A wiring builds an SDK's client on transport, for the server at url.
type wiring func(t *testing.T, transport http.RoundTripper, url string) call

// An sdk is what the tests that cover every SDK need to know of one.
type sdk struct {
	name             string
	ordinary, strict wiring
	answer           http.HandlerFunc // makes a call succeed
}

var sdks = []sdk{stripeSDK, s3SDK, retryablehttpSDK, restySDK, otlpSDK, websocketSDK, connectSDK}

// forEachSDK runs them in parallel, since some pause between attempts.
func forEachSDK(t *testing.T, test func(*testing.T, sdk)) {
	for _, s := range sdks {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			test(t, s)
		})
	}
}

// newPool returns a Transport that can reach nothing but loopback.
func newPool(t *testing.T, cfg silkpool.Config) *silkpool.Transport {
	if cfg.AllowAddr == nil {
		cfg.AllowAddr = func(addr netip.AddrPort) bool { return addr.Addr().IsLoopback() }
	}
	pool := silkpool.New(cfg)
	t.Cleanup(func() { pool.Close() })
	return pool
}

func denyAll(netip.AddrPort) bool { return false }

func serve(t *testing.T, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// deliveries serves requests with answer, but for the second, which meets fault.
// The first leaves an idle connection behind, and only on those does net/http replay.
func deliveries(t *testing.T, wire wiring, transport http.RoundTripper, answer, fault http.HandlerFunc) (n int, err error) {
	t.Helper()
	var received atomic.Int64
	call := wire(t, transport, serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if received.Add(1) != 2 {
			answer(w, r)
			return
		}
		io.Copy(io.Discard, r.Body)
		fault(w, r)
	})))
	if err := call(t.Context()); err != nil {
		t.Fatal("before the fault:", err)
	}
	err = call(t.Context())
	return int(received.Load()) - 1, err
}

func hangUp(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

func unavailable(w http.ResponseWriter, _ *http.Request) {
	w.WriteHeader(http.StatusServiceUnavailable)
}

func redirect(status int) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Location", r.URL.RequestURI())
		w.WriteHeader(status)
		io.WriteString(w, "{}") // enough for stripe-go to decode
	}
}

func answerWith(body string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		io.Copy(io.Discard, r.Body)
		io.WriteString(w, body)
	}
}

// spy counts the attempts that an SDK makes, sent or not.
type spy struct {
	next     http.RoundTripper
	onError  func(*http.Request) // optional
	attempts atomic.Int64
}

func (s *spy) RoundTrip(req *http.Request) (*http.Response, error) {
	s.attempts.Add(1)
	resp, err := s.next.RoundTrip(req)
	if err != nil && s.onError != nil {
		s.onError(req)
	}
	return resp, err
}
