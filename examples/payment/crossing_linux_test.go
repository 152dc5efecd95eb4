package main

import (
	"errors"
	"fmt"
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
	link := slowwire.TestLink(t, 20*time.Millisecond)
	ln, err := net.Listen("tcp", link.ListenAddr)
	if err != nil {
		t.Fatal(err)
	}
	gateway := startGateway(ln)
	defer gateway.Close()
	transport := silkpool.New(silkpool.Config{TLSClientConfig: gateway.clientTLS()})
	defer transport.Close()
	client := newPaymentClient(transport, "https://"+link.DialAddr+"/charges")

	// On a busy machine the reset can come too late for the proof, so try again.
	for try := range 8 {
		if err := client.charge(t.Context(), fmt.Sprint("opener", try), "tea"); err != nil {
			t.Fatal(err)
		}
		cross := sync.OnceFunc(func() {
			held := link.Hold()
			gateway.CloseClientConnections()
			<-held
		})
		ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { cross() }})
		key := fmt.Sprint("crosser", try)
		switch err, got := client.charge(ctx, key, "tea"), gateway.timesReceived(key); {
		case err == nil && got == 1:
			return
		case !errors.Is(err, errUnknown) || got != 0:
			t.Fatalf("got %v, and the gateway received the charge %d times", err, got)
		}
	}
	t.Error("the charge was never sent again")
}
