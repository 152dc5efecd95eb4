// Reload shows a client that takes a new certificate, new roots and a new limit
// from files when it gets SIGHUP, without failing a request.
//
//	go run ./examples/reload DIR URL
//
// It sends a GET to the URL every second, until it is interrupted. DIR holds:
//
//	client.crt  the client's certificate chain, in PEM
//	client.key  its private key, in PEM
//	roots.pem   the CAs that may sign the server's certificate
//	limit       MaxPerOrigin, as a decimal number
//
// Finish writing the files, and then send SIGHUP to the process ID that it logs.
// On a system without that signal, such as Windows, it reads the files only once.
//
// The part to copy is reload.go.
package main

import (
	"context"
	"io"
	"log"
	"net/http"
	"os"
	"os/signal"
	"sync"
	"time"

	"github.com/silkpool/silkpool"
)

const requestTimeout = 30 * time.Second

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: reload DIR URL")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if err := run(ctx, log.Default(), os.Args[1], os.Args[2]); err != nil {
		log.Fatal("reload: ", err)
	}
}

func run(ctx context.Context, logger *log.Logger, dir, url string) error {
	// Every setting that does not come from a file belongs here, AllowAddr included.
	cfg := silkpool.Config{MaxTotal: 256, MaxConnLifetime: 5 * time.Minute}
	transport := silkpool.New(cfg)
	defer transport.Close()

	// Subscribe before reading the files, so that no change to them is missed.
	signals := make(chan os.Signal, 1)
	notifyReload(signals)
	defer signal.Stop(signals)
	if err := reload(transport, cfg, dir); err != nil {
		return err
	}
	logger.Printf("process %d started, with a limit of %d", os.Getpid(), transport.Stats().MaxPerOrigin)

	var reloader sync.WaitGroup
	defer reloader.Wait()
	reloader.Go(func() { reloadOnSignal(ctx, signals, logger, transport, cfg, dir) })
	poll(ctx, logger, &http.Client{Transport: transport}, url)
	return nil
}

// poll logs the result of one request every second, until ctx ends.
func poll(ctx context.Context, logger *log.Logger, client *http.Client, url string) {
	for {
		status, body, err := get(ctx, client, url)
		if err != nil {
			logger.Print(err)
		} else {
			logger.Printf("%d %q", status, body)
		}
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
			return
		}
	}
}

// get returns the status and the start of the body.
func get(ctx context.Context, client *http.Client, url string) (status int, body string, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return 0, "", err
	}
	resp, err := client.Do(req)
	if err != nil {
		return 0, "", err
	}
	defer resp.Body.Close()
	start, err := io.ReadAll(io.LimitReader(resp.Body, 64))
	return resp.StatusCode, string(start), err
}
