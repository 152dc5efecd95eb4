// Webhook shows a sender that is safe against the URLs its customers give it:
// it reaches only public addresses, and bounds what a receiver or a tenant can cost.
// It requeues the events that the pool refuses.
//
// The parts to copy are sender.go and queue.go.
package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync/atomic"
	"time"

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

	var delivered atomic.Int64
	events := &queue{sender: sender, report: func(_ event, d delivery, err error) {
		if err != nil {
			fmt.Println(describe(d, err))
			return
		}
		delivered.Add(1)
	}}
	for range 10 {
		events.add(context.Background(), event{"acme", receiver.URL + "/slow", `{"event":"paid"}`})
	}
	events.wait()
	fmt.Println("delivered, of 10 simultaneous events:", delivered.Load())
}

// describe returns a line for the delivery log that the customer can read.
func describe(d delivery, err error) string {
	if err != nil {
		return customerMessage(err)
	}
	return fmt.Sprintf("%d %q, connection kept: %t", d.status, d.excerpt, d.connKept)
}

// startReceiver stands in for a customer's server on the internet.
func startReceiver() *httptest.Server {
	page := strings.Repeat("thanks ", 5000)
	mux := http.NewServeMux()
	mux.HandleFunc("POST /short", func(w http.ResponseWriter, _ *http.Request) { io.WriteString(w, "thanks") })
	mux.HandleFunc("POST /long", func(w http.ResponseWriter, _ *http.Request) { io.WriteString(w, page) })
	mux.HandleFunc("POST /slow", func(http.ResponseWriter, *http.Request) { time.Sleep(20 * time.Millisecond) })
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
