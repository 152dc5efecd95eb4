// Command leak leaks response bodies on purpose, and shows the three things that
// lead to the line at fault: the refusal, the profile and the warning.
package main

import (
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"runtime/pprof"
	"time"

	"github.com/silkpool/silkpool"
)

// checkStock has the bug: after a bad status it returns with the body unclosed.
func checkStock(client *http.Client, url string) (*http.Response, error) {
	resp, err := client.Get(url + "/stock?key=secret")
	if err != nil {
		return nil, err
	}
	if resp.StatusCode != http.StatusOK {
		return resp, fmt.Errorf("stock: %s", resp.Status)
	}
	return resp, resp.Body.Close()
}

func main() {
	if err := run(os.Stdout); err != nil {
		log.Fatal("leak: ", err)
	}
}

func run(out io.Writer) error {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(http.StatusBadGateway)
		w.(http.Flusher).Flush() // a body that arrived whole would hold no slot
		<-r.Context().Done()
	}))
	defer server.Close()
	defer server.CloseClientConnections() // or Close could wait for the leaked request
	warnings := make(lines, 1)
	transport := silkpool.New(silkpool.Config{
		MaxPerOrigin:          1,
		ResponseHeaderTimeout: 30 * time.Second,
		TrackCallers:          true,
		Logger:                slog.New(slog.NewTextHandler(warnings, nil)),
	})
	defer transport.Close()
	client := &http.Client{Transport: transport}

	failed, _ := checkStock(client, server.URL)
	_, err := checkStock(client, server.URL)
	fmt.Fprintf(out, "The refusal:\n%v\n\nThe profile:\n", err)
	pprof.Lookup("silkpool.inflight").WriteTo(out, 1)
	runtime.KeepAlive(failed)

	timeout := time.After(30 * time.Second)
	for {
		runtime.GC()
		select {
		case warning := <-warnings:
			fmt.Fprintf(out, "The warning, once nothing refers to the body:\n%s", warning)
			return nil
		case <-timeout:
			return errors.New("the garbage collector did not find the body")
		case <-time.After(10 * time.Millisecond):
		}
	}
}

// lines passes on what a logger writes.
type lines chan string

func (l lines) Write(p []byte) (int, error) {
	l <- string(p)
	return len(p), nil
}
