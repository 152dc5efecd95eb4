package e2e

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"os"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/silkpool/silkpool"
	"github.com/silkpool/silkpool/internal/test/testcert"
	"github.com/silkpool/silkpool/internal/test/wiretest"
)

func TestEveryRecipeForOperationsIsTheCodeThatIsTestedHere(t *testing.T) {
	page, pageErr := os.ReadFile("../../../docs/operations.md")
	source, sourceErr := os.ReadFile("recipes_test.go")
	blocks := regexp.MustCompile("(?ms)^```go\r?\n(.*?)^```").FindAllStringSubmatch(string(page), -1)
	if err := errors.Join(pageErr, sourceErr); err != nil || len(blocks) == 0 {
		t.Fatalf("%d blocks, %v", len(blocks), err)
	}
	for _, block := range blocks {
		if !strings.Contains(string(source), block[1]) {
			t.Errorf("this block is not run:\n%s", block[1])
		}
	}
}

func stop(ctx context.Context, server *http.Server, workers *sync.WaitGroup, transport *silkpool.Transport) error {
	err := server.Shutdown(ctx)
	finished := make(chan struct{})
	go func() {
		workers.Wait()
		close(finished)
	}()
	select {
	case <-finished:
	case <-ctx.Done(): // a worker may be stuck in an exchange, which only Shutdown ends
	}
	return errors.Join(err, transport.Shutdown(ctx))
}

func TestStopLetsWorkersFinishAndAbortsOneThatIsStuck(t *testing.T) {
	for path, want := range map[string]error{"/": nil, "/stall": silkpool.ErrAborted} {
		synctest.Test(t, func(t *testing.T) {
			tr, began := newTransport(t, silkpool.Config{DialContext: pipeTo(scriptedByPath)}), time.Now()
			var workers sync.WaitGroup
			workers.Go(func() {
				time.Sleep(time.Second)
				if _, err := get(t, tr, origin+path); err != want {
					t.Errorf("the worker got %v, want %v", err, want)
				}
			})
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			if err := stop(ctx, new(http.Server), &workers, tr); (err == nil) != (want == nil) || time.Since(began) > time.Minute {
				t.Errorf("stop = %v after %v", err, time.Since(began))
			}
			workers.Wait()
		})
	}
}

// verifying checks host against whatever roots are current. InsecureSkipVerify
// turns off only the built-in check, whose roots are frozen.
func verifying(host string, roots *atomic.Pointer[x509.CertPool]) *tls.Config {
	return &tls.Config{InsecureSkipVerify: true, VerifyConnection: func(state tls.ConnectionState) error {
		opts := x509.VerifyOptions{DNSName: host, Roots: roots.Load(), Intermediates: x509.NewCertPool()}
		for _, cert := range state.PeerCertificates[1:] {
			opts.Intermediates.AddCert(cert)
		}
		_, err := state.PeerCertificates[0].Verify(opts)
		return err
	}}
}

func rotate(transport *silkpool.Transport, roots *atomic.Pointer[x509.CertPool], next *x509.CertPool) {
	roots.Store(next)
	transport.CloseIdleConnections()
}

func TestRotatingRootsKeepsThePartnersLimitAndEndsTheOldTrust(t *testing.T) {
	server := wiretest.ServeTLS(t, wiretest.Reply(wiretest.OK))
	var roots atomic.Pointer[x509.CertPool]
	roots.Store(testcert.Client().RootCAs)
	var m meter
	partner := func(host string) *silkpool.Transport {
		return newTransport(t, silkpool.Config{DialContext: m.dial, Origins: origins{server.URL: {MaxPerOrigin: 4, TLSClientConfig: verifying(host, &roots)}}})
	}
	if _, err := get(t, partner("other.test"), server.URL); !errors.As(err, new(x509.HostnameError)) {
		t.Errorf("under another name: %v", err)
	}
	host, _, _ := net.SplitHostPort(server.Addr)
	tr := partner(host)
	var callers sync.WaitGroup
	for caller := range 8 {
		callers.Go(func() {
			for i := 0; i < 20; {
				if _, err := get(t, tr, server.URL); errors.Is(err, silkpool.ErrPoolFull) {
					runtime.Gosched()
				} else if i++; err != nil {
					t.Error(err)
				} else if caller == 0 && i%2 == 0 {
					rotate(tr, &roots, testcert.Client().RootCAs)
				}
			}
		})
	}
	if callers.Wait(); m.peak.Load() > 4 || tr.Stats().Closed["pruned"] == 0 {
		t.Errorf("%d connections at once, %+v", m.peak.Load(), tr.Stats())
	}
	rotate(tr, &roots, x509.NewCertPool())
	if _, err := get(t, tr, server.URL); !errors.As(err, new(x509.UnknownAuthorityError)) {
		t.Errorf("with the old root gone: %v", err)
	}
}
