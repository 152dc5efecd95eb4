package silkpool_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/silkpool/silkpool"
)

func ExampleWithReceipt() {
	transport := silkpool.New(silkpool.Config{
		DialContext: func(context.Context, string, string) (net.Conn, error) {
			return nil, errors.New("the network is down")
		},
	})
	defer transport.Close()
	client := &http.Client{Transport: transport}
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()

	ctx, receipt := silkpool.WithReceipt(ctx)
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://pay.test/charges", nil)
	if err != nil {
		log.Fatal(err)
	}
	if _, err := client.Do(req); err != nil {
		fmt.Println("safe to send again:", receipt.NotSent())
	}
	// Output: safe to send again: true
}

func ExampleReceipt_Unprocessed() {
	charge := func(server *httptest.Server) string {
		defer server.Close()
		transport := silkpool.New(silkpool.ConfigFrom(server.Client().Transport.(*http.Transport)))
		defer transport.Close()
		client := &http.Client{Transport: transport}
		ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
		defer cancel()

		ctx, receipt := silkpool.WithReceipt(ctx) // a new one for each attempt
		req, err := http.NewRequestWithContext(ctx, http.MethodPost, server.URL+"/charges", strings.NewReader("amount=5"))
		if err != nil {
			log.Fatal(err)
		}
		req.Header.Set("Idempotency-Key", "order-1") // the same for each attempt
		resp, err := client.Do(req)
		switch {
		case err == nil:
			resp.Body.Close()
			return resp.Status
		case receipt.Unprocessed():
			return "not processed, so send it again"
		}
		return "maybe processed, so ask the server first"
	}
	fmt.Println("certificate refused:", charge(certificateRefusingServer()))
	fmt.Println("handler crashed:", charge(crashingServer()))
	// Output:
	// certificate refused: not processed, so send it again
	// handler crashed: maybe processed, so ask the server first
}

// certificateRefusingServer requires a client certificate. On TLS 1.3, a client
// without one sends its request before it learns that.
func certificateRefusingServer() *httptest.Server {
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.TLS = &tls.Config{MinVersion: tls.VersionTLS13, ClientAuth: tls.RequireAnyClientCert}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.Config.ConnContext = func(ctx context.Context, c net.Conn) context.Context {
		conn := c.(*tls.Conn)
		conn.SetDeadline(time.Now().Add(30 * time.Second))
		if err := conn.Handshake(); err != nil {
			// Let the client close first. On some systems, a reset would make it
			// discard the TLS alert unread.
			io.Copy(io.Discard, conn.NetConn())
		}
		return ctx
	}
	server.StartTLS()
	return server
}

// crashingServer receives a request, and closes the connection without a response.
func crashingServer() *httptest.Server {
	return httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		panic(http.ErrAbortHandler)
	}))
}
