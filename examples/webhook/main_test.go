package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/silkpool/silkpool"
	"github.com/silkpool/silkpool/internal/test/wiretest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func Example() {
	main()
	// Output:
	// short reply:     200 "thanks", connection kept: true
	// long reply:      200 "thanks thanks th", connection kept: true
	// endless reply:   200 "thanks thanks th", connection kept: false
	// private service: the host has no public address
	// connections to the private service: 0
	// delivered, of 10 simultaneous events: 10
}

func TestTheSenderOffersNoCompressionAndFollowsNoRedirect(t *testing.T) {
	server := wiretest.Serve(t, func(c *wiretest.Conn) {
		for req := c.Request(); req != nil; req = c.Request() {
			if offer := req.Header.Get("Accept-Encoding"); offer != "" {
				t.Errorf("offered %s", offer)
			}
			c.Send("HTTP/1.1 307 Elsewhere\r\nLocation: /\r\nContent-Length: 0\r\n\r\n")
		}
	})
	sender := newSender(senderConfig(func(addr netip.AddrPort) bool { return addr.String() == server.Addr }))
	defer sender.client.CloseIdleConnections()
	if got, err := sender.deliver(t.Context(), "acme", server.URL, "{}"); got != (delivery{status: 307, connKept: true}) || err != nil {
		t.Errorf("got %+v, %v", got, err)
	}
}

// loopbackDialer resolves names to 127.0.0.1, and knows no other name.
func loopbackDialer(t *testing.T, names ...string) *net.Dialer {
	records := map[string]string{}
	for _, name := range names {
		records[name] = "127.0.0.1"
	}
	resolver := wiretest.Resolver(t, records)
	// Even a Transport that ignored Config.Dialer must send no query off the machine.
	system := net.DefaultResolver
	net.DefaultResolver = resolver
	t.Cleanup(func() { net.DefaultResolver = system })
	return &net.Dialer{Resolver: resolver}
}

func TestACustomerLearnsNothingAboutAnInternalName(t *testing.T) {
	private := wiretest.Serve(t, wiretest.Reply(wiretest.OK))
	port := netip.MustParseAddrPort(private.Addr).Port()
	cfg := senderConfig(silkpool.PublicAddr)
	cfg.Dialer = loopbackDialer(t, "db.internal.test")
	sender := newSender(cfg)
	defer sender.client.CloseIdleConnections()

	_, denied := sender.deliver(t.Context(), "acme", fmt.Sprint("http://db.internal.test:", port), "{}")
	if !errors.Is(denied, silkpool.ErrAddrDenied) || !strings.Contains(denied.Error(), private.Addr) {
		t.Fatalf("got %v, want a denial that names %s", denied, private.Addr)
	}
	_, unknown := sender.deliver(t.Context(), "acme", fmt.Sprint("http://none.internal.test:", port), "{}")
	for _, err := range []error{denied, unknown} {
		if got := describe(delivery{}, err); got != "the host has no public address" {
			t.Errorf("for %v, the customer sees %q", err, got)
		}
	}
}

func TestACustomerSeesNoTextOfAnyOtherError(t *testing.T) {
	for want, err := range map[string]error{
		"not sent: too many deliveries at once": &silkpool.PoolFullError{OldestOrigin: "https://other-tenant.test:443"},
		"no response in time":                   fmt.Errorf("dial tcp 127.0.0.1:80: %w", context.DeadlineExceeded),
		"the request failed":                    &net.DNSError{Err: "server misbehaving", Server: "127.0.0.1:53"},
	} {
		if got := describe(delivery{}, err); got != want {
			t.Errorf("for %v, the customer sees %q, want %q", err, got, want)
		}
	}
}
