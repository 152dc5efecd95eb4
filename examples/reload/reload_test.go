package main

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/silkpool/silkpool"
	"github.com/silkpool/silkpool/internal/test/wait"
)

func TestAFailedReloadKeepsTheOldConfig(t *testing.T) {
	server := serve(t, serverTLS(oldCA, oldCA, newCA), nil)
	cfg, dir := silkpool.Config{MaxTotal: 16}, t.TempDir()
	writeFiles(t, dir, 2, oldCA, oldCA)
	transport := newLoaded(t, cfg, dir)
	wantFailure := func(want string) {
		t.Helper()
		if err := reload(transport, cfg, dir); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("reload = %v, want %q", err, want)
		}
		name, err := clientName(t, transport, server)
		if stats := transport.Stats(); name != "old" || err != nil || stats.MaxPerOrigin != 2 || stats.Opened != 1 {
			t.Errorf("after %q: got %q, %v, with %+v", want, name, err, stats)
		}
	}

	for _, bad := range []struct{ file, text, want string }{
		{"client.key", oldCA.keyPEM(), "does not match"},
		{"client.crt", "", "client certificate"},
		{"roots.pem", "", "no certificate"},
		{"roots.pem", oldCA.rootPEM() + newCA.rootPEM()[:200], "certificate 2 is damaged"},
		{"limit", "many", "1 or more"},
		{"limit", "0", "1 or more"},
		{"limit", "17", "MaxPerOrigin is 17"},
	} {
		writeFiles(t, dir, 4, newCA, oldCA, newCA)
		writeFile(t, dir, bad.file, bad.text)
		wantFailure(bad.want)
	}
	for _, missing := range []string{"client.crt", "client.key", "roots.pem", "limit"} {
		writeFiles(t, dir, 4, newCA, oldCA, newCA)
		if err := os.Remove(filepath.Join(dir, missing)); err != nil {
			t.Fatal(err)
		}
		wantFailure(missing)
	}
}

func TestTheProgramDoesNotStartWithoutItsFiles(t *testing.T) {
	server := serve(t, serverTLS(oldCA, oldCA), nil)
	err := run(t.Context(), log.New(io.Discard, "", 0), t.TempDir(), server.URL)
	if !errors.Is(err, fs.ErrNotExist) || server.Accepted() != 0 {
		t.Errorf("got %v after %d connections", err, server.Accepted())
	}
}

func TestTheAddressCheckStaysOnlyIfTheConfigIsPassedAgain(t *testing.T) {
	server := serve(t, serverTLS(oldCA, oldCA), nil)
	dir := t.TempDir()
	writeFiles(t, dir, 2, oldCA, oldCA)
	transport := newLoaded(t, silkpool.Config{AllowAddr: silkpool.PublicAddr}, dir)
	if _, err := clientName(t, transport, server); !errors.Is(err, silkpool.ErrAddrDenied) {
		t.Errorf("with the same Config: %v", err)
	}
	mustReload(t, transport, silkpool.Config{}, dir)
	if _, err := clientName(t, transport, server); err != nil {
		t.Errorf("with a Config without AllowAddr: %v", err)
	}
}

func TestWhileServersChangeCAAClientMustTrustBoth(t *testing.T) {
	oldServer, newServer := serve(t, serverTLS(oldCA, oldCA), nil), serve(t, serverTLS(newCA, oldCA), nil)
	for name, tc := range map[string]struct {
		trusted            []authority
		oldFails, newFails bool
	}{
		"only the old CA": {trusted: []authority{oldCA}, newFails: true},
		"only the new CA": {trusted: []authority{newCA}, oldFails: true},
		"both":            {trusted: []authority{oldCA, newCA}},
	} {
		dir := t.TempDir()
		writeFiles(t, dir, 2, oldCA, tc.trusted...)
		transport := newLoaded(t, silkpool.Config{}, dir)
		_, oldErr := clientName(t, transport, oldServer)
		_, newErr := clientName(t, transport, newServer)
		if !isAsExpected(oldErr, tc.oldFails) || !isAsExpected(newErr, tc.newFails) {
			t.Errorf("trusting %s: the old server gave %v, and the new one %v", name, oldErr, newErr)
		}
	}
}

func isAsExpected(err error, wantUnknownCA bool) bool {
	if wantUnknownCA {
		return errors.As(err, new(x509.UnknownAuthorityError))
	}
	return err == nil
}

func TestWhileClientsChangeCAAServerMustTrustBoth(t *testing.T) {
	trustsOld, trustsBoth := serve(t, serverTLS(oldCA, oldCA), nil), serve(t, serverTLS(oldCA, oldCA, newCA), nil)
	dir := t.TempDir()
	writeFiles(t, dir, 2, newCA, oldCA)
	transport := newLoaded(t, silkpool.Config{}, dir)
	if _, err := clientName(t, transport, trustsOld); err == nil {
		t.Error("a server that trusts only the old CA accepted the new certificate")
	}
	if name, err := clientName(t, transport, trustsBoth); name != "new" || err != nil {
		t.Errorf("a server that trusts both: %q, %v", name, err)
	}
}

// TestARotationInThreeStepsFailsNoRequest follows the steps in docs/operations.md,
// with as many workers as the limit allows.
func TestARotationInThreeStepsFailsNoRequest(t *testing.T) {
	const limit = 4
	var current atomic.Pointer[tls.Config]
	current.Store(serverTLS(oldCA, oldCA))
	server := serve(t, &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return current.Load(), nil }}, nil)
	cfg, dir := silkpool.Config{}, t.TempDir()
	writeFiles(t, dir, limit, oldCA, oldCA)
	transport := newLoaded(t, cfg, dir)

	// step makes a change while the workers send. Each sends once more after the
	// change, and must then have the certificate that is named by want.
	step := func(want string, change func()) {
		var changed atomic.Bool
		var workers sync.WaitGroup
		defer workers.Wait()
		defer changed.Store(true)
		started := make(chan struct{}, limit)
		for range limit {
			workers.Go(func() {
				reportStart := sync.OnceFunc(func() { started <- struct{}{} })
				for {
					isLast := changed.Load()
					name, err := clientName(t, transport, server)
					reportStart()
					if err != nil || isLast && name != want {
						t.Errorf("got %q, %v; want %q", name, err, want)
					}
					if err != nil || isLast {
						return
					}
				}
			})
		}
		for range limit {
			wait.Receive(t, started)
		}
		change()
	}
	rotateTo := func(own authority, trusted ...authority) func() {
		return func() {
			current.Store(serverTLS(own, trusted...))
			writeFiles(t, dir, limit, own, trusted...)
			mustReload(t, transport, cfg, dir)
		}
	}
	step("old", rotateTo(oldCA, oldCA, newCA))
	step("new", rotateTo(newCA, oldCA, newCA))
	step("new", rotateTo(newCA, newCA))

	oldServer := serve(t, serverTLS(oldCA, newCA), nil)
	if _, err := clientName(t, transport, oldServer); !errors.As(err, new(x509.UnknownAuthorityError)) {
		t.Errorf("after the old CA was removed: %v", err)
	}
}
