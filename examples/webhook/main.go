// Webhook shows a sender that is safe against the URLs its customers give it:
// it reaches only public addresses, and bounds what a receiver or a tenant can cost.
//
// The part to copy is sender.go.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync/atomic"

	"github.com/silkpool/silkpool"
)

func main() {
	receiver := startReceiver()
	defer receiver.Close()
	private, privateConns := startPrivateService()
	defer private.Close()

	// EXCEPTION, FOR THIS DEMONSTRATION ONLY: the receiver is on loopback, which
	// PublicAddr denies, so its one address and port is let through.
	exception := netip.MustParseAddrPort(receiver.Listener.Addr().String())
	sender := newSender(senderConfig(func(addr netip.AddrPort) bool { return silkpool.PublicAddr(addr) || addr == exception }))
	defer sender.client.CloseIdleConnections()

	send := func(name, url string) {
		fmt.Printf("%-16s %s\n", name+":", describe(sender.deliver(context.Background(), "acme", url, `{"event":"paid"}`)))
	}
	send("short reply", receiver.URL+"/short")
	send("long reply", receiver.URL+"/long")
	send("endless reply", receiver.URL+"/endless")
	send("private service", private.URL)
	fmt.Println("connections to the private service:", privateConns.Load())
}

func describe(d delivery, err error) string {
	switch {
	case errors.Is(err, silkpool.ErrAddrDenied):
		return "address denied"
	case err != nil:
		return err.Error()
	}
	return fmt.Sprintf("%d %q, connection kept: %t", d.status, d.excerpt, d.connKept)
}

// startReceiver stands in for a customer's server on the internet.
func startReceiver() *httptest.Server {
	page := strings.Repeat("thanks ", 5000)
	mux := http.NewServeMux()
	mux.HandleFunc("POST /short", func(w http.ResponseWriter, _ *http.Request) { io.WriteString(w, "thanks") })
	mux.HandleFunc("POST /long", func(w http.ResponseWriter, _ *http.Request) { io.WriteString(w, page) })
	mux.HandleFunc("POST /endless", func(w http.ResponseWriter, _ *http.Request) {
		for {
			if _, err := io.WriteString(w, page); err != nil {
				return
			}
		}
	})
	return httptest.NewServer(mux)
}

// startPrivateService stands in for something that no webhook may reach.
func startPrivateService() (*httptest.Server, *atomic.Int64) {
	conns := new(atomic.Int64)
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			conns.Add(1)
		}
	}
	server.Start()
	return server, conns
}
