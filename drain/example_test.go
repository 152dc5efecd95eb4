package drain_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/silkpool/silkpool"
	"github.com/silkpool/silkpool/drain"
)

// Only the status is wanted. A rest within the cap is read, to save the
// connection; a longer one is not worth it.
func ExampleResponse() {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", "50000")
		w.Write(make([]byte, 50_000))
	}))
	defer server.Close()
	transport := silkpool.New(silkpool.Config{})
	defer transport.Close()
	client := &http.Client{Transport: transport}

	for _, maxBytes := range []int64{64 << 10, 1 << 10} {
		resp, err := client.Get(server.URL)
		if err != nil {
			log.Fatal(err)
		}
		ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
		result, err := drain.Response(ctx, resp, maxBytes)
		cancel()
		fmt.Printf("%s: %+v, error: %v\n", resp.Status, result, err)
	}
	// Output:
	// 200 OK: {WireBytes:50000 Reusable:true}, error: <nil>
	// 200 OK: {WireBytes:0 Reusable:false}, error: drain: the body is longer than the cap
}
