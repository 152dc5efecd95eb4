// Reverseproxy shows a reverse proxy that sheds load. While its backend has all
// the requests it may have, further ones get a 503 at once instead of a queue.
//
// The part to copy is proxy.go.
package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"

	"github.com/silkpool/silkpool"
)

const backendCapacity = 2

func main() {
	arrived, recovered := make(chan struct{}), make(chan struct{})
	backend := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/slow" {
			arrived <- struct{}{}
			<-recovered
		}
	}))
	defer backend.Close()

	transport := silkpool.New(silkpool.Config{
		MaxPerOrigin:       backendCapacity,
		DisableCompression: true, // encodings are between the client and the backend
	})
	defer transport.Close()
	front := httptest.NewServer(newProxy(&url.URL{Scheme: "http", Host: backend.Listener.Addr().String()}, transport))
	defer front.Close()

	slow := make(chan string)
	for range backendCapacity {
		go func() { slow <- visit(front, "/slow") }()
		<-arrived
	}
	fmt.Println("while the backend is full:", visit(front, "/"))
	close(recovered)
	for range backendCapacity {
		fmt.Println("a slow request:", <-slow)
	}
	fmt.Println("afterwards:", visit(front, "/"))
	stats := transport.Stats()
	fmt.Printf("%d backend connections, %d request shed\n", stats.Opened, stats.RefusedPerOrigin)
}

// visit plays a user of the proxy.
func visit(front *httptest.Server, path string) string {
	resp, err := front.Client().Get(front.URL + path)
	if err != nil {
		return err.Error()
	}
	defer resp.Body.Close()
	if resp.Close {
		return resp.Status + ", Connection: close"
	}
	return resp.Status
}
