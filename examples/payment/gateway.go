package main

import (
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
)

// gateway stands in for a payment provider, and misbehaves on cue.
type gateway struct {
	*httptest.Server
	dropConns atomic.Int64 // how many more connections to close before TLS

	mu       sync.Mutex
	received map[string]int
}

func startGateway() *gateway {
	g := &gateway{received: map[string]int{}}
	g.Server = httptest.NewUnstartedServer(g)
	g.Config.ErrorLog = log.New(io.Discard, "", 0)
	g.Config.ConnState = func(c net.Conn, state http.ConnState) {
		if state == http.StateNew && g.dropConns.Add(-1) >= 0 {
			c.Close()
		}
	}
	g.StartTLS()
	return g
}

func (g *gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	order, _ := io.ReadAll(r.Body)
	g.mu.Lock()
	g.received[string(order)]++
	g.mu.Unlock()
	switch string(order) {
	case "redirected":
		http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
	case "reply lost":
		panic(http.ErrAbortHandler) // hangs up, having taken the money
	default:
		w.WriteHeader(http.StatusCreated)
	}
}

func (g *gateway) timesReceived(order string) int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.received[order]
}
