//go:build unix

package main

import (
	"context"
	"log"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/silkpool/silkpool/internal/test/wait"
)

// logLines passes on each line that a logger writes.
type logLines chan string

func (l logLines) Write(line []byte) (int, error) {
	l <- string(line)
	return len(line), nil
}

func TestSIGHUPReloadsWhileARequestIsInFlight(t *testing.T) {
	arrived, answer := make(chan struct{}, 16), make(chan struct{}, 16)
	server := serve(t, serverTLS(oldCA, oldCA, newCA), func() {
		arrived <- struct{}{}
		select {
		case <-answer:
		case <-t.Context().Done():
		}
	})
	dir, lines := t.TempDir(), make(logLines, 16)
	writeFiles(t, dir, 1, oldCA, oldCA)

	ctx, cancel := context.WithCancel(t.Context())
	var program sync.WaitGroup
	defer program.Wait()
	defer cancel()
	program.Go(func() {
		if err := run(ctx, log.New(lines, "", 0), dir, server.URL); err != nil {
			t.Error(err)
		}
	})
	wantLog := func(want string) {
		t.Helper()
		if line := wait.Receive(t, lines); !strings.Contains(line, want) {
			t.Fatalf("logged %q, want %q", line, want)
		}
	}
	sendSIGHUP := func() {
		t.Helper()
		if err := syscall.Kill(os.Getpid(), syscall.SIGHUP); err != nil {
			t.Fatal(err)
		}
	}
	wantLog("started, with a limit of 1")
	wait.Receive(t, arrived)

	writeFile(t, dir, "client.crt", newCA.certPEM()) // without its key
	sendSIGHUP()
	wantLog("reload failed, keeping the old Config")

	writeFiles(t, dir, 5, newCA, oldCA, newCA)
	sendSIGHUP()
	wantLog("reloaded, with a limit of 5")

	answer <- struct{}{}
	wantLog(`200 "old"`)
	answer <- struct{}{}
	wantLog(`200 "new"`)
}
