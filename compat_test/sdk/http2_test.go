package sdk

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/silkpool/silkpool"
)

type hostRouter struct {
	http2Hosts map[string]bool   // as in URL.Host, in lower case
	http2      http.RoundTripper // such as http.DefaultTransport
	pool       *silkpool.Transport
}

func (r *hostRouter) RoundTrip(req *http.Request) (*http.Response, error) {
	if r.http2Hosts[strings.ToLower(req.URL.Host)] {
		return r.http2.RoundTrip(req)
	}
	return r.pool.RoundTrip(req)
}

func TestABidirectionalStreamWorksOnlyWhenRoutedToHTTP2(t *testing.T) {
	server := httptest.NewUnstartedServer(connect.NewBidiStreamHandler(procedure, func(_ context.Context, stream *connect.BidiStream[word, word]) error {
		w, err := stream.Receive()
		if err != nil {
			return err
		}
		return stream.Send(w)
	}))
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()
	standard := server.Client().Transport.(*http.Transport)
	pool := newPool(t, silkpool.Config{TLSClientConfig: standard.TLSClientConfig})
	router := &hostRouter{map[string]bool{server.Listener.Addr().String(): true}, standard, pool}

	if err := echoBothWays(t.Context(), router, server.URL); err != nil || pool.Counts().Total != 0 {
		t.Errorf("the routed host: error %v, with %+v in the pool", err, pool.Counts())
	}
	if err := callUnary(connectClient(router), serve(t, connectSDK.answer))(t.Context()); err != nil || pool.Counts().Total != 1 {
		t.Errorf("another host: error %v, with %+v in the pool", err, pool.Counts())
	}
	if err := echoBothWays(t.Context(), pool, server.URL); err == nil || !strings.Contains(err.Error(), "505") {
		t.Errorf("without the router: got %v, want status 505", err)
	}
}

func echoBothWays(ctx context.Context, transport http.RoundTripper, url string) error {
	stream := wordClient(connectClient(transport), url).CallBidiStream(ctx)
	defer stream.CloseResponse()
	defer stream.CloseRequest()
	stream.Send(wrapperspb.String("hello")) // Receive gives the reason if this fails
	_, err := stream.Receive()
	return err
}
