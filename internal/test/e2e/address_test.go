package e2e

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/silkpool/silkpool"
	"github.com/silkpool/silkpool/internal/test/testcert"
	"github.com/silkpool/silkpool/internal/test/wait"
	"github.com/silkpool/silkpool/internal/test/wiretest"
)

// delayedAddrs gives origin.test several addresses, delays the connect to each,
// and records which are dialled.
type delayedAddrs struct {
	delays map[string]time.Duration // by IP

	mu      sync.Mutex
	dialled []string
}

// neverConnects is a delay that outlasts the test, so no packet is sent.
const neverConnects = time.Hour

func (d *delayedAddrs) transport(t *testing.T, ips string) *silkpool.Transport {
	dialer := &net.Dialer{Resolver: wiretest.Resolver(t, map[string]string{"origin.test": ips}), ControlContext: d.control}
	return newTransport(t, silkpool.Config{Dialer: dialer, DisableKeepAlives: true, OpenTimeout: 10 * time.Second})
}

func (d *delayedAddrs) control(ctx context.Context, _, addr string, _ syscall.RawConn) error {
	ip, _, _ := net.SplitHostPort(addr)
	d.mu.Lock()
	d.dialled = append(d.dialled, ip)
	d.mu.Unlock()
	return wait.Delay(ctx, d.delays[ip])
}

// takeDialled returns the addresses that were dialled since the last call.
func (d *delayedAddrs) takeDialled() string {
	d.mu.Lock()
	defer d.mu.Unlock()
	list := strings.Join(d.dialled, " ")
	d.dialled = nil
	return list
}

func urlByName(server *wiretest.Server) string {
	return strings.Replace(server.URL, "127.0.0.1", "origin.test", 1)
}

// This is the order of two silent IPv6 addresses and a slow IPv4 one. Loopback has
// only one IPv6 address, so IPv4 ones stand for them.
func TestASlowAddressBetweenSilentOnesConnects(t *testing.T) {
	server := wiretest.Serve(t, wiretest.Reply(wiretest.OK))
	addrs := delayedAddrs{delays: map[string]time.Duration{"127.0.0.2": neverConnects, "127.0.0.1": 600 * time.Millisecond, "127.0.0.3": neverConnects}}
	getOK(t, addrs.transport(t, "127.0.0.2 127.0.0.1 127.0.0.3"), urlByName(server))
	if got := addrs.takeDialled(); strings.Count(got, "127.0.0.1") != 1 {
		t.Errorf("dialled %s", got)
	}
}

func TestAnAddressWithBrokenTLSFailsOneRequest(t *testing.T) {
	healthy := wiretest.ServeTLS(t, wiretest.Reply(wiretest.OK))
	ln, err := net.Listen("tcp", strings.Replace(healthy.Addr, "127.0.0.1", "127.0.0.2", 1))
	if err != nil {
		t.Skipf("no second loopback address: %v", err)
	}
	untrusted := testcert.Server()
	untrusted.Certificates = []tls.Certificate{testcert.Named("untrusted")}
	broken := wiretest.ServeOn(t, ln, untrusted, wiretest.Reply(wiretest.OK))
	tr := new(delayedAddrs).transport(t, "127.0.0.2 127.0.0.1")
	_, err = get(t, tr, urlByName(healthy))
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); !ok {
		t.Fatalf("the first request gave %v", err)
	}
	for range 3 {
		getOK(t, tr, urlByName(healthy))
	}
	if broken.Accepted() != 1 {
		t.Errorf("the broken address got %d connections", broken.Accepted())
	}
}

func TestASilentFirstAddressDelaysOneRequest(t *testing.T) {
	for _, deadline := range []time.Duration{200 * time.Millisecond, 10 * time.Second} {
		server := wiretest.Serve(t, wiretest.Reply(wiretest.OK))
		tooShort := deadline < 250*time.Millisecond
		var addrs *delayedAddrs
		var tr *silkpool.Transport
		var err error
		// On a busy machine the short deadline may pass before the first dial, or be seen only after the second.
		wait.Until(t, "the first request ends at the intended dial", func() bool {
			addrs = &delayedAddrs{delays: map[string]time.Duration{"127.0.0.2": neverConnects}}
			tr = addrs.transport(t, "127.0.0.2 127.0.0.1")
			err = getWithin(t, tr, urlByName(server), deadline)
			return addrs.takeDialled() == "127.0.0.2" || !tooShort
		})
		if isTimeout(err) != tooShort {
			t.Errorf("the first request, with %v: %v", deadline, err)
		}
		for range 3 {
			getOK(t, tr, urlByName(server))
			if got := addrs.takeDialled(); !strings.HasPrefix(got, "127.0.0.1") {
				t.Errorf("after a first request with %v: dialled %s", deadline, got)
			}
		}
	}
}
