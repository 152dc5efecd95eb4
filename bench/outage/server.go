//go:build linux

package main

import (
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/silkpool/silkpool/internal/test/slowwire"
	"github.com/silkpool/silkpool/internal/test/testcert"
)

const (
	warmPath = "/warm" // answers once plan.conns requests wait, so each has its own connection
	payPath  = "/pay"  // counts the request
)

// server is net/http's server, with access to the sockets of its connections.
type server struct {
	url      string
	payments atomic.Int64 // requests for payPath that have arrived whole

	link    *slowwire.Link
	http    *http.Server
	serving sync.WaitGroup

	warmMissing atomic.Int64 // requests for warmPath that are still to come
	warm        chan struct{}

	mu    sync.Mutex
	conns []*net.TCPConn
}

func (p plan) startServer() (*server, error) {
	link := p.wire.NewLink(roundTrip)
	ln, err := net.Listen("tcp", link.ListenAddr)
	if err != nil {
		link.Close()
		return nil, err
	}
	s := &server{url: "https://" + link.DialAddr, link: link, warm: make(chan struct{})}
	s.warmMissing.Store(int64(p.conns))
	s.http = &http.Server{Handler: s, ConnState: s.trackConn, ErrorLog: log.New(io.Discard, "", 0)}
	s.serving.Go(func() { s.http.Serve(tls.NewListener(ln, testcert.Server())) })
	return s, nil
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if _, err := io.Copy(io.Discard, r.Body); err != nil {
		return
	}
	switch r.URL.Path {
	case payPath:
		s.payments.Add(1)
	case warmPath:
		if s.warmMissing.Add(-1) == 0 {
			close(s.warm)
		}
		select {
		case <-s.warm:
		case <-r.Context().Done():
		}
	}
}

func (s *server) trackConn(c net.Conn, state http.ConnState) {
	if state != http.StateNew {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.conns = append(s.conns, c.(*tls.Conn).NetConn().(*net.TCPConn))
}

// eachConn calls f for the connections that are open now.
func (s *server) eachConn(f func(syscall.Conn) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.conns {
		if err := f(c); err != nil && !errors.Is(err, net.ErrClosed) {
			return err
		}
	}
	return nil
}

func (s *server) stop() {
	s.http.Close()
	s.serving.Wait()
	s.link.Close()
}
