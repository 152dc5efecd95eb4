package main

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/silkpool/silkpool"
	"github.com/silkpool/silkpool/internal/test/wiretest"
)

const (
	slowSubdomains = 64
	healthyTenants = 10
	eventsEach     = 300
)

func TestASlowTenantCostsTheOthersNothing(t *testing.T) {
	if held, refused := deliverWithASlowTenant(t, "slow"); held != 16 || refused != 0 {
		t.Errorf("the slow tenant held %d connections, and %d healthy deliveries were refused; want 16 and 0", held, refused)
	}
}

func TestWithNoPartitionASlowTenantTakesEveryConnection(t *testing.T) {
	if held, refused := deliverWithASlowTenant(t, ""); held != 256 || refused != 3000 {
		t.Errorf("the slow tenant held %d connections, and %d healthy deliveries were refused; want 256 and 3000", held, refused)
	}
}

// deliverWithASlowTenant fills each subdomain of a receiver that never answers,
// and then makes 3,000 deliveries for other tenants.
func deliverWithASlowTenant(t *testing.T, slowTenant string) (held, refused int) {
	arrived := make(chan struct{}, 256)
	slow := wiretest.Serve(t, func(c *wiretest.Conn) {
		if c.Request() != nil {
			arrived <- struct{}{}
			c.AwaitClose()
		}
	})
	healthy := wiretest.Serve(t, wiretest.Reply(wiretest.OK))

	cfg := senderConfig(func(addr netip.AddrPort) bool { return addr.String() == slow.Addr || addr.String() == healthy.Addr })
	var names []string
	for i := range slowSubdomains {
		names = append(names, subdomain(i))
	}
	cfg.Dialer = loopbackDialer(t, names...)
	sender := newSender(cfg)
	sender.timeout = 5 * time.Minute // the slow deliveries must outlast the others
	defer sender.client.CloseIdleConnections()

	ctx, cancel := context.WithCancel(t.Context())
	var stuck sync.WaitGroup
	defer stuck.Wait()
	defer cancel()
	for i := range slowSubdomains * cfg.MaxPerOrigin {
		failed := make(chan error, 1)
		stuck.Go(func() {
			_, err := sender.deliver(ctx, slowTenant, subdomainURL(slow, i%slowSubdomains), "{}")
			failed <- err
		})
		select {
		case <-arrived:
			held++
		case err := <-failed:
			if !errors.Is(err, silkpool.ErrPoolFull) {
				t.Fatal("the slow tenant:", err)
			}
		case <-time.After(time.Minute):
			t.Fatal("a delivery neither arrived nor failed")
		}
	}
	return held, deliverForHealthyTenants(t, sender, healthy)
}

func deliverForHealthyTenants(t *testing.T, sender *sender, receiver *wiretest.Server) (refused int) {
	var refusals atomic.Int64
	var tenants sync.WaitGroup
	for i := range healthyTenants {
		tenants.Go(func() {
			for range eventsEach {
				got, err := sender.deliver(t.Context(), fmt.Sprint("healthy", i), subdomainURL(receiver, i), "{}")
				if errors.Is(err, silkpool.ErrPoolFull) {
					refusals.Add(1)
				} else if err != nil || got.status != 200 {
					t.Errorf("a healthy tenant got %+v, %v", got, err)
					return
				}
			}
		})
	}
	tenants.Wait()
	return int(refusals.Load())
}

func subdomain(n int) string { return fmt.Sprintf("hook%d.tenant.test", n) }

func subdomainURL(server *wiretest.Server, n int) string {
	return fmt.Sprintf("http://%s:%d", subdomain(n), netip.MustParseAddrPort(server.Addr).Port())
}
