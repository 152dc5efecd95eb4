package silkpool_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/silkpool/silkpool"
)

func helloServer() *httptest.Server {
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		io.WriteString(w, "hello")
	}))
}

func Example() {
	server := helloServer()
	defer server.Close()

	transport := silkpool.New(silkpool.Config{MaxPerOrigin: 64})
	defer transport.Close()
	client := &http.Client{Transport: transport}

	for range 3 {
		resp, err := client.Get(server.URL)
		if err != nil {
			log.Fatal(err)
		}
		io.Copy(io.Discard, resp.Body)
		resp.Body.Close()
	}
	stats := transport.Stats()
	fmt.Println(stats.Opened, "opened,", stats.Reused, "reused")
	// Output: 1 opened, 2 reused
}

func ExamplePoolFullError() {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	}))
	defer server.Close()
	client := &http.Client{Transport: silkpool.New(silkpool.Config{MaxPerOrigin: 1})}

	stream, err := client.Get(server.URL)
	if err != nil {
		log.Fatal(err)
	}
	defer stream.Body.Close()

	_, err = client.Get(server.URL)
	if full, ok := errors.AsType[*silkpool.PoolFullError](err); ok {
		fmt.Printf("refused by the %s limit: %d of %d leased\n", full.Limit, full.Leased, full.Max)
	}
	// Output: refused by the per_origin limit: 1 of 1 leased
}

func ExampleWithReceipt() {
	server := helloServer()
	server.Close() // so that the dial is refused
	client := &http.Client{Transport: silkpool.New(silkpool.Config{})}

	ctx, receipt := silkpool.WithReceipt(context.Background())
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, server.URL+"/charges", nil)
	if err != nil {
		log.Fatal(err)
	}
	if _, err := client.Do(req); err != nil {
		fmt.Println("safe to send again:", receipt.NotSent())
	}
	// Output: safe to send again: true
}

func ExampleConfigFrom() {
	old := &http.Transport{MaxConnsPerHost: 100}

	transport := silkpool.New(silkpool.ConfigFrom(old))
	fmt.Println(transport.Stats().MaxPerOrigin)
	// Output: 100
}

func ExamplePublicAddr() {
	server := helloServer()
	defer server.Close()
	client := &http.Client{Transport: silkpool.New(silkpool.Config{AllowAddr: silkpool.PublicAddr})}

	_, err := client.Get(server.URL)
	fmt.Println("loopback denied:", errors.Is(err, silkpool.ErrAddrDenied))
	// Output: loopback denied: true
}

func ExampleTransport_Warm() {
	server := helloServer()
	defer server.Close()
	transport := silkpool.New(silkpool.Config{})
	defer transport.Close()

	if err := transport.Warm(context.Background(), server.URL, 4); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%+v\n", transport.Counts())
	// Output: {Opening:0 Leased:0 Idle:4 Total:4 Closed:false}
}
