package main

import (
	"net/netip"
	"testing"

	"go.uber.org/goleak"

	"github.com/silkpool/silkpool/internal/test/wiretest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func Example() {
	main()
	// Output:
	// short reply:     200 "thanks", connection kept: true
	// long reply:      200 "thanks thanks th", connection kept: true
	// endless reply:   200 "thanks thanks th", connection kept: false
	// private service: address denied
	// connections to the private service: 0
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
