package alerts

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/silkpool/silkpool"
	"github.com/silkpool/silkpool/internal/test/wiretest"
	"github.com/silkpool/silkpool/otelx"
)

// service is a program with several pools and one endpoint for their metrics.
type service struct {
	t           *testing.T
	meters      *sdkmetric.MeterProvider
	metricsAddr string
	upstream    *wiretest.Server
	workers     sync.WaitGroup // they end with the test's context
}

func newService(t *testing.T) *service {
	mux := http.NewServeMux()
	meters, err := servePrometheus(mux, sdkmetric.WithView(withoutHistograms))
	if err != nil {
		t.Fatal(err)
	}
	endpoint := httptest.NewServer(mux)
	t.Cleanup(endpoint.Close)
	s := &service{
		t: t, meters: meters,
		metricsAddr: endpoint.Listener.Addr().String(), upstream: wiretest.Serve(t, answer),
	}
	t.Cleanup(s.workers.Wait)
	return s
}

// withoutHistograms drops what no alert reads. With them, a busy machine cannot
// serve a scrape of a hundred origins within the one second that it has.
func withoutHistograms(in sdkmetric.Instrument) (sdkmetric.Stream, bool) {
	return sdkmetric.Stream{Name: in.Name, Aggregation: sdkmetric.AggregationDrop{}}, in.Kind == sdkmetric.InstrumentKindHistogram
}

// answer never finishes the body of /endless, nor a TLS handshake.
func answer(c *wiretest.Conn) {
	const handshakeRecord = 0x16
	first, err := c.R.Peek(1)
	if err == nil && first[0] == handshakeRecord {
		c.AwaitClose()
	}
	for req := c.Request(); req != nil; req = c.Request() {
		if req.URL.Path == "/endless" {
			c.Send("HTTP/1.1 200 OK\r\nContent-Length: 10\r\n\r\nhalf")
		} else {
			c.Send(wiretest.OK)
		}
	}
}

// client sends every origin to the upstream.
type client struct {
	t *testing.T
	*otelx.Transport
}

func (s *service) pool(name string, cfg silkpool.Config) client {
	cfg.DialContext = func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, s.upstream.Addr)
	}
	transport, err := otelx.NewTransport(silkpool.New(cfg), otelx.WithName(name), otelx.WithMeterProvider(s.meters))
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { transport.Shutdown(s.t.Context()) })
	return client{s.t, transport}
}

func (c client) open(ctx context.Context, url string) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	return c.RoundTrip(req)
}

func (c client) fetch(url string) error {
	resp, err := c.open(c.t.Context(), url)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	_, err = io.Copy(io.Discard, resp.Body)
	return err
}

// hold takes a slot until the end of the test, by a body that stays referenced.
func (c client) hold(host string) {
	resp, err := c.open(c.t.Context(), "http://"+host+"/endless")
	if err != nil {
		c.t.Fatal(err)
	}
	c.t.Cleanup(func() { resp.Body.Close() })
}
