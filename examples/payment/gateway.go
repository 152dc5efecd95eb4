package main

import (
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"time"
)

// gateway stands in for a payment provider, and fails when it is told to.
type gateway struct {
	*httptest.Server
	dropConns   atomic.Int64 // how many more connections to close before TLS
	refuseCerts atomic.Int64 // how many more client certificates to refuse

	mu       sync.Mutex
	received map[string]int  // by idempotency key
	charged  map[string]bool // by idempotency key
}

// startGateway serves on ln, or on loopback if ln is nil.
func startGateway(ln net.Listener) *gateway {
	g := &gateway{received: map[string]int{}, charged: map[string]bool{}}
	routes := http.NewServeMux()
	routes.HandleFunc("POST /charges", g.charge)
	routes.HandleFunc("GET /charges/{key}", g.lookUp)
	g.Server = httptest.NewUnstartedServer(routes)
	if ln != nil {
		g.Listener.Close()
		g.Listener = ln
	}
	g.Config.ErrorLog = log.New(io.Discard, "", 0)
	g.Config.ConnState = g.failNewConn
	g.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert, VerifyConnection: func(tls.ConnectionState) error {
		if g.refuseCerts.Load() > 0 {
			g.refuseCerts.Add(-1)
			return errors.New("this node does not know the certificate yet")
		}
		return nil
	}}
	g.StartTLS()
	return g
}

// failNewConn applies dropConns and refuseCerts.
func (g *gateway) failNewConn(c net.Conn, state http.ConnState) {
	switch {
	case state != http.StateNew:
	case g.dropConns.Load() > 0:
		g.dropConns.Add(-1)
		c.Close()
	case g.refuseCerts.Load() > 0:
		conn := c.(*tls.Conn)
		conn.SetDeadline(time.Now().Add(attemptTimeout))
		conn.Handshake() // fails in VerifyConnection
		// Let the client close first. On some systems, a reset would make it discard
		// the TLS alert unread.
		io.Copy(io.Discard, conn.NetConn())
	}
}

// clientTLS trusts the gateway, and uses the gateway's own certificate as the client's.
func (g *gateway) clientTLS() *tls.Config {
	config := g.Client().Transport.(*http.Transport).TLSClientConfig.Clone()
	config.Certificates, config.ServerName = g.TLS.Certificates, "example.com"
	return config
}

func (g *gateway) charge(w http.ResponseWriter, r *http.Request) {
	key := r.Header.Get("Idempotency-Key")
	order, _ := io.ReadAll(r.Body)
	g.mu.Lock()
	defer g.mu.Unlock()
	g.received[key]++
	switch string(order) {
	case "declined":
		w.WriteHeader(http.StatusPaymentRequired)
	case "redirected":
		http.Redirect(w, r, "/charges", http.StatusTemporaryRedirect)
	case "gateway crashed":
		panic(http.ErrAbortHandler) // hangs up
	case "reply lost":
		g.charged[key] = true
		panic(http.ErrAbortHandler)
	default:
		g.charged[key] = true
		w.WriteHeader(http.StatusCreated)
	}
}

func (g *gateway) lookUp(w http.ResponseWriter, r *http.Request) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.charged[r.PathValue("key")] {
		http.NotFound(w, r)
	}
}

func (g *gateway) timesReceived(key string) int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.received[key]
}
