//go:build linux

package main

import (
	"context"
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/silkpool/silkpool/internal/test/slowwire"
)

func TestMain(m *testing.M) { slowwire.RunTests(m) }

// The tests use net/http, whose behaviour is known, to check the measurements.

func smallPlan(t *testing.T, deadline time.Duration) plan {
	return plan{wire: slowwire.TestWire(t), conns: 3, requests: 4, deadline: deadline}
}

func TestEachSilentIdleConnectionFailsOneRequest(t *testing.T) {
	t.Parallel()
	failed, err := smallPlan(t, time.Second).countFailures(clients[0])
	if err != nil || failed != http.DefaultMaxIdleConnsPerHost {
		t.Errorf("%d requests failed, want %d: %v", failed, http.DefaultMaxIdleConnsPerHost, err)
	}
}

func TestPOSTsArriveLateAfterAnOrdinaryClose(t *testing.T) {
	t.Parallel()
	p := smallPlan(t, 300*time.Millisecond)
	late, err := p.countLateArrivals(clients[0])
	if err != nil || late != p.conns {
		t.Errorf("%d POSTs arrived late, want %d: %v", late, p.conns, err)
	}
}

func TestNoPOSTArrivesLateAfterACloseThatDiscards(t *testing.T) {
	t.Parallel()
	discarding := client{newTransport: func() http.RoundTripper {
		transport := newNetHTTP()
		transport.DialContext = dialWithoutLinger
		return transport
	}}
	late, err := smallPlan(t, 300*time.Millisecond).countLateArrivals(discarding)
	if err != nil || late != 0 {
		t.Errorf("%d POSTs arrived late, want none: %v", late, err)
	}
}

func dialWithoutLinger(ctx context.Context, network, addr string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	return conn, conn.(*net.TCPConn).SetLinger(0)
}
