package compat_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/silkpool/silkpool/internal/test/daemon"
)

// started ends a test whose program did not start.
func started(t *testing.T, err error) {
	t.Helper()
	switch {
	case errors.Is(err, exec.ErrNotFound) && os.Getenv("SILKPOOL_NO_SKIP") == "":
		t.Skipf("install the program to run this test: %v", err)
	case err != nil:
		t.Fatal(err)
	}
}

// workDir returns a directory with these files. Everyone may read it, since
// squid gives up root.
func workDir(t *testing.T, files map[string]string) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "compat")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	err = os.Chmod(dir, 0o755)
	for name, text := range files {
		name = filepath.Join(dir, name)
		err = errors.Join(err, os.WriteFile(name, []byte(strings.ReplaceAll(text, "$DIR", dir)), 0o644), os.Chmod(name, 0o644))
	}
	if err != nil {
		t.Fatal(err)
	}
	return dir
}

// freeAddr is for a test that has not called Parallel. A scenario that ran at the
// same time could take the port before the program does.
func freeAddr(t *testing.T) (addr, port string) {
	t.Helper()
	addr, err := daemon.FreeAddr()
	if err != nil {
		t.Fatal(err)
	}
	return addr, strings.TrimPrefix(addr, "127.0.0.1:")
}

func runDaemon(t *testing.T, dir, addr, program string, args ...string) {
	t.Helper()
	stop, err := daemon.Start(dir, addr, program, args...)
	started(t, err)
	t.Cleanup(stop)
}

func startNginx(t *testing.T, site string, files map[string]string) *daemon.Nginx {
	t.Helper()
	server, err := daemon.StartNginx(workDir(t, files), site)
	started(t, err)
	t.Cleanup(server.Stop)
	return server
}

// fetchText returns the body of a 200.
func fetchText(client *http.Client, req *http.Request) (string, error) {
	resp, err := client.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("status %s", resp.Status)
	}
	return string(body), err
}

func newRequest(t *testing.T, method, url string, body io.Reader) *http.Request {
	req, err := http.NewRequestWithContext(t.Context(), method, url, body)
	if err != nil {
		t.Error(err)
	}
	return req
}

func clientOn(t *testing.T, rt transport) *http.Client {
	t.Cleanup(rt.CloseIdleConnections)
	return &http.Client{Transport: rt, Timeout: patience}
}
