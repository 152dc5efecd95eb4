package silkpool_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/silkpool/silkpool"
)

// helloServer answers every request at once.
func helloServer() *httptest.Server {
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		io.WriteString(w, "hello")
	}))
}

// streamServer sends the response headers and never ends the body, so a request
// holds its slot until the body is closed.
func streamServer() *httptest.Server {
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	}))
}

func get(ctx context.Context, client *http.Client, url string) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	return client.Do(req)
}

func Example() {
	server := helloServer()
	defer server.Close()

	transport := silkpool.New(silkpool.Config{MaxPerOrigin: 64})
	defer transport.Close()
	client := &http.Client{Transport: transport}

	// Without a deadline, a server that hangs would keep its slot forever.
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	for range 3 {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, server.URL, nil)
		if err != nil {
			log.Fatal(err)
		}
		resp, err := client.Do(req)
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
	server := streamServer() // its responses never end
	defer server.Close()
	transport := silkpool.New(silkpool.Config{MaxPerOrigin: 1})
	defer transport.Close()
	client := &http.Client{Transport: transport}
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()

	stream, err := get(ctx, client, server.URL)
	if err != nil {
		log.Fatal(err)
	}
	defer stream.Body.Close()

	_, err = get(ctx, client, server.URL)
	if full, ok := errors.AsType[*silkpool.PoolFullError](err); ok {
		fmt.Printf("refused by the %s limit: %d of %d leased\n", full.Limit, full.Leased, full.Max)
	}
	// Output: refused by the per_origin limit: 1 of 1 leased
}

func ExampleConfig_origins() {
	partner, other := streamServer(), streamServer() // their responses never end
	defer partner.Close()
	defer other.Close()
	transport := silkpool.New(silkpool.Config{
		MaxPerOrigin: 4,
		Origins: map[string]silkpool.OriginConfig{
			// The key is a scheme, a host and an optional port, as in "https://pay.example.com".
			partner.URL: {MaxPerOrigin: 2},
		},
	})
	defer transport.Close()
	client := &http.Client{Transport: transport}
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()

	countAccepted := func(url string) (accepted int) {
		for {
			stream, err := get(ctx, client, url)
			if errors.Is(err, silkpool.ErrPoolFull) {
				return accepted
			}
			if err != nil {
				log.Fatal(err)
			}
			defer stream.Body.Close()
			accepted++
		}
	}
	fmt.Println("requests at once to the partner:", countAccepted(partner.URL))
	fmt.Println("requests at once to another origin:", countAccepted(other.URL))
	// Output:
	// requests at once to the partner: 2
	// requests at once to another origin: 4
}

func ExampleWithPartition() {
	server := streamServer() // its responses never end
	defer server.Close()
	transport := silkpool.New(silkpool.Config{MaxPerOrigin: 8, MaxPerPartition: 2})
	defer transport.Close()
	client := &http.Client{Transport: transport}
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()

	for _, tenant := range []string{"acme", "acme", "acme", "globex"} {
		stream, err := get(silkpool.WithPartition(ctx, tenant), client, server.URL)
		if full, ok := errors.AsType[*silkpool.PoolFullError](err); ok {
			fmt.Printf("%s: refused by the %s limit\n", full.Partition, full.Limit)
			continue
		}
		if err != nil {
			log.Fatal(err)
		}
		defer stream.Body.Close()
		fmt.Printf("%s: %s\n", tenant, stream.Status)
	}
	// Output:
	// acme: 200 OK
	// acme: 200 OK
	// acme: refused by the per_partition limit
	// globex: 200 OK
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
	transport := silkpool.New(silkpool.Config{AllowAddr: silkpool.PublicAddr})
	defer transport.Close()
	client := &http.Client{Transport: transport}
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()

	// The error's text holds the denied address. Do not show it to whoever chose the URL.
	_, err := get(ctx, client, server.URL)
	fmt.Println("loopback denied:", errors.Is(err, silkpool.ErrAddrDenied))
	// Output: loopback denied: true
}

func ExampleTransport_Warm() {
	server := helloServer()
	defer server.Close()
	transport := silkpool.New(silkpool.Config{})
	defer transport.Close()
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()

	if err := transport.Warm(ctx, server.URL, 4); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%+v\n", transport.Counts())
	// Output: {Opening:0 Leased:0 Idle:4 Total:4 Closed:false}
}

func ExampleTransport_Reconfigure() {
	server := streamServer() // its responses never end
	defer server.Close()
	cfg := silkpool.Config{MaxPerOrigin: 1, ResponseHeaderTimeout: 10 * time.Second}
	transport := silkpool.New(cfg)
	defer transport.Close()
	client := &http.Client{Transport: transport}
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()

	first, err := get(ctx, client, server.URL)
	if err != nil {
		log.Fatal(err)
	}
	defer first.Body.Close()
	_, err = get(ctx, client, server.URL)
	fmt.Println("refused at a limit of 1:", errors.Is(err, silkpool.ErrPoolFull))

	// Nothing is merged. Edit the Config that you kept, so that its other fields stay set.
	cfg.MaxPerOrigin = 2
	if err := transport.Reconfigure(cfg); err != nil {
		log.Fatal(err)
	}

	second, err := get(ctx, client, server.URL)
	if err != nil {
		log.Fatal(err)
	}
	defer second.Body.Close()
	fmt.Println("in flight at a limit of 2:", transport.Counts().Leased)
	// Output:
	// refused at a limit of 1: true
	// in flight at a limit of 2: 2
}

func ExampleTransport_Shutdown() {
	server := streamServer() // its responses never end
	defer server.Close()
	transport := silkpool.New(silkpool.Config{})
	client := &http.Client{Transport: transport}
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()

	stream, err := get(ctx, client, server.URL)
	if err != nil {
		log.Fatal(err)
	}
	defer stream.Body.Close()

	// Requests in flight get this long to finish. A real program would allow seconds.
	shutdownCtx, cancelShutdown := context.WithTimeout(context.Background(), 10*time.Millisecond)
	defer cancelShutdown()
	fmt.Println("Shutdown:", transport.Shutdown(shutdownCtx))

	_, err = io.ReadAll(stream.Body)
	fmt.Println("the unfinished request is aborted:", errors.Is(err, silkpool.ErrAborted))
	_, err = get(ctx, client, server.URL)
	fmt.Println("a new request is refused:", errors.Is(err, silkpool.ErrPoolClosed))
	// Output:
	// Shutdown: context deadline exceeded
	// the unfinished request is aborted: true
	// a new request is refused: true
}
