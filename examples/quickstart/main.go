// Quickstart shows connection reuse, a refusal and the counts.
//
//	go run ./examples/quickstart [URL]
//
// It sends four GET requests to the URL, or to a server of its own.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"os"
	"time"

	"github.com/silkpool/silkpool"
)

func main() {
	log.SetFlags(0)
	if err := run(os.Stdout, os.Args[1:]); err != nil {
		log.Fatal("quickstart: ", err)
	}
}

func run(out io.Writer, args []string) error {
	switch len(args) {
	case 0:
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprintln(w, "hello")
		}))
		defer server.Close()
		return sendRequests(out, server.URL)
	case 1:
		return sendRequests(out, args[0])
	}
	return errors.New("want one URL, or none")
}

func sendRequests(out io.Writer, url string) error {
	transport := silkpool.New(silkpool.Config{MaxPerOrigin: 1})
	defer transport.Close()
	client := &http.Client{
		Transport: transport,
		// One request for each line of output, and all to one origin.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}

	fmt.Fprintln(out, "Three requests, one after another:")
	for range 3 {
		if err := get(context.Background(), out, client, url); err != nil {
			return err
		}
	}

	// A small reply frees its connection before Do returns. To overlap with it for
	// certain, the second request is made just as the first takes the connection.
	fmt.Fprintln(out, "Two at once, with MaxPerOrigin 1:")
	var overlapErr error
	ctx := httptrace.WithClientTrace(context.Background(), &httptrace.ClientTrace{
		GotConn: func(httptrace.GotConnInfo) { overlapErr = get(context.Background(), out, client, url) },
	})
	if err := get(ctx, out, client, url); err != nil {
		return err
	}

	stats := transport.Stats()
	fmt.Fprintf(out, "Counts: %+v\n", stats.Counts)
	fmt.Fprintf(out, "Totals: %d opened, %d reused, %d refused\n", stats.Opened, stats.Reused, stats.RefusedPerOrigin)
	return overlapErr
}

// get prints what became of one request. It prints a refusal too, and returns nil for it.
func get(ctx context.Context, out io.Writer, client *http.Client, url string) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	ctx, receipt := silkpool.WithReceipt(ctx)
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	resp, err := client.Do(req)
	if full, ok := errors.AsType[*silkpool.PoolFullError](err); ok {
		fmt.Fprintf(out, "  refused at once: %v\n", full)
		return nil
	}
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	size, err := io.Copy(io.Discard, resp.Body)
	if err != nil {
		return err
	}
	connection := "new"
	if receipt.Reused() {
		connection = "reused"
	}
	fmt.Fprintf(out, "  %s, %d bytes, %s connection\n", resp.Status, size, connection)
	return nil
}
