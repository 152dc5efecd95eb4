package sdk

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/silkpool/silkpool"
)

func websocketOptions(transport http.RoundTripper) *websocket.DialOptions {
	return &websocket.DialOptions{HTTPClient: &http.Client{Transport: transport}}
}

func strictWebsocketOptions(transport http.RoundTripper) *websocket.DialOptions {
	return &websocket.DialOptions{HTTPClient: &http.Client{Transport: transport, CheckRedirect: noRedirects}}
}

var websocketSDK = sdk{
	name: "websocket",
	ordinary: func(_ *testing.T, transport http.RoundTripper, url string) call {
		return dialAndEcho(url, websocketOptions(transport))
	},
	strict: func(_ *testing.T, transport http.RoundTripper, url string) call {
		return dialAndEcho(url, strictWebsocketOptions(transport))
	},
	answer: func(w http.ResponseWriter, r *http.Request) {
		conn, err := websocket.Accept(w, r, nil)
		if err != nil {
			return
		}
		defer conn.CloseNow()
		for {
			kind, message, err := conn.Read(r.Context())
			if err != nil || conn.Write(r.Context(), kind, message) != nil {
				return
			}
		}
	},
}

func dialAndEcho(url string, options *websocket.DialOptions) call {
	return func(ctx context.Context) error {
		conn, _, err := websocket.Dial(ctx, strings.Replace(url, "http", "ws", 1), options)
		if err != nil {
			return err
		}
		defer conn.CloseNow()
		return echo(ctx, conn)
	}
}

func echo(ctx context.Context, conn *websocket.Conn) error {
	if err := conn.Write(ctx, websocket.MessageText, []byte("hello")); err != nil {
		return err
	}
	_, message, err := conn.Read(ctx)
	if err == nil && string(message) != "hello" {
		return fmt.Errorf("the echo was %q", message)
	}
	return err
}

func TestOpenWebSocketsAreOutsideThePool(t *testing.T) {
	pool := newPool(t, silkpool.Config{MaxTotal: 1})
	url := serve(t, websocketSDK.answer)
	var conns []*websocket.Conn
	for range 3 {
		conn, _, err := websocket.Dial(t.Context(), url, websocketOptions(pool))
		if err != nil {
			t.Fatal(err)
		}
		defer conn.CloseNow()
		conns = append(conns, conn)
	}
	if err := pool.Shutdown(t.Context()); err != nil {
		t.Fatal(err)
	}
	for _, conn := range conns {
		if err := echo(t.Context(), conn); err != nil {
			t.Error("after Shutdown:", err)
		}
	}
}
