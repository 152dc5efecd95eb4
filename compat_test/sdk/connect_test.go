package sdk

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"testing"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/silkpool/silkpool"
)

// Pass either to a generated constructor, such as NewGreetServiceClient.
func connectClient(transport http.RoundTripper) connect.HTTPClient {
	return &http.Client{Transport: transport}
}

func strictConnectClient(transport http.RoundTripper) connect.HTTPClient {
	return &http.Client{Transport: transport, CheckRedirect: noRedirects}
}

type word = wrapperspb.StringValue

const procedure = "/test.Words/Call"

var connectSDK = sdk{
	name: "connect",
	ordinary: func(_ *testing.T, transport http.RoundTripper, url string) call {
		return callUnary(connectClient(transport), url)
	},
	strict: func(_ *testing.T, transport http.RoundTripper, url string) call {
		return callUnary(strictConnectClient(transport), url)
	},
	answer: connect.NewUnaryHandlerSimple(procedure, func(_ context.Context, w *word) (*word, error) { return w, nil }).ServeHTTP,
}

func wordClient(client connect.HTTPClient, url string) *connect.Client[word, word] {
	return connect.NewClient[word, word](client, url+procedure)
}

func callUnary(client connect.HTTPClient, url string) call {
	return func(ctx context.Context) error {
		resp, err := wordClient(client, url).CallUnary(ctx, connect.NewRequest(wrapperspb.String("hello")))
		if err == nil && resp.Msg.Value != "hello" {
			return fmt.Errorf("the echo was %q", resp.Msg.Value)
		}
		return err
	}
}

func TestAConnectServerStreamHoldsAConnectionUntilItEnds(t *testing.T) {
	finish := make(chan struct{})
	url := serve(t, connect.NewServerStreamHandlerSimple(procedure, func(ctx context.Context, w *word, out *connect.ServerStream[word]) error {
		out.Send(w)
		select {
		case <-finish:
		case <-ctx.Done():
		}
		return nil
	}))
	pool := newPool(t, silkpool.Config{MaxPerOrigin: 1})
	stream, err := wordClient(connectClient(pool), url).CallServerStream(t.Context(), connect.NewRequest(wrapperspb.String("hello")))
	if err != nil {
		t.Fatal(err)
	}
	if !stream.Receive() || stream.Msg().Value != "hello" {
		t.Fatal("no first message:", stream.Err())
	}
	if err := callUnary(connectClient(pool), url)(t.Context()); !errors.Is(err, silkpool.ErrPoolFull) {
		t.Errorf("during the stream: got %v, want ErrPoolFull", err)
	}
	close(finish)
	if stream.Receive() || stream.Err() != nil || stream.Close() != nil || pool.Counts().Leased != 0 {
		t.Errorf("the stream ended with %v, leaving %+v", stream.Err(), pool.Counts())
	}
}

func TestAConnectClientStreamArrivesWhole(t *testing.T) {
	url := serve(t, connect.NewClientStreamHandlerSimple(procedure, func(_ context.Context, in *connect.ClientStream[word]) (*word, error) {
		joined := new(word)
		for in.Receive() {
			joined.Value += in.Msg().Value
		}
		return joined, in.Err()
	}))
	stream := wordClient(connectClient(newPool(t, silkpool.Config{})), url).CallClientStream(t.Context())
	for _, letter := range []string{"a", "b", "c"} {
		if err := stream.Send(wrapperspb.String(letter)); err != nil {
			t.Fatal(err)
		}
	}
	if resp, err := stream.CloseAndReceive(); err != nil || resp.Msg.Value != "abc" {
		t.Errorf("got %v, %v", resp, err)
	}
}
