package main

import (
	"errors"
	"net"
	"net/http/httptrace"
	"sync"
	"testing"
	"time"

	"github.com/silkpool/silkpool"
	"github.com/silkpool/silkpool/internal/test/slowwire"
)

func TestMain(m *testing.M) { slowwire.RunTests(m) }

func TestAChargeThatCrossesACloseIsSentAgainUnderItsKey(t *testing.T) {
	// On a busy machine the reset can come too late for the proof. The wait for it
	// grows with the round trip.
	for roundTrip := 20 * time.Millisecond; roundTrip < time.Second; roundTrip += roundTrip / 2 {
		received, err := chargeAcrossAClose(t, roundTrip)
		switch {
		case err == nil && received == 1:
			return
		case !errors.Is(err, errUnknown) || received != 0:
			t.Fatalf("got %v, and the gateway received the charge %d times", err, received)
		}
	}
	t.Error("the charge was never sent again")
}

// chargeAcrossAClose sends a charge on an idle connection that the gateway has just closed.
func chargeAcrossAClose(t *testing.T, roundTrip time.Duration) (timesReceived int, err error) {
	link := slowwire.TestLink(t, roundTrip)
	ln, err := net.Listen("tcp", link.ListenAddr)
	if err != nil {
		t.Fatal(err)
	}
	gateway := startGateway(ln)
	defer gateway.Close()
	transport := silkpool.New(silkpool.Config{TLSClientConfig: gateway.clientTLS()})
	defer transport.Close()
	client := newPaymentClient(transport, "https://"+link.DialAddr+"/charges")
	if err := client.charge(t.Context(), "first", "tea"); err != nil {
		t.Fatal(err)
	}

	// The link holds back the close, so the client sends on a connection that looks open.
	closeGateway := sync.OnceFunc(func() {
		held := link.Hold()
		gateway.CloseClientConnections()
		select {
		case <-held:
		case <-time.After(attemptTimeout):
			t.Error("gave up waiting for the gateway's close to reach the wire")
		}
	})
	ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { closeGateway() }})
	err = client.charge(ctx, "second", "tea")
	return gateway.timesReceived("second"), err
}
