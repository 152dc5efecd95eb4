// Payment shows a client that never charges twice. It sends a charge again, under
// the same idempotency key, only if a Receipt proves that it was not processed.
// Otherwise it asks the gateway what happened. It follows no redirect.
//
// The part to copy is client.go.
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	"github.com/silkpool/silkpool"
)

func main() {
	gateway := startGateway(nil)
	defer gateway.Close()
	transport := silkpool.New(silkpool.Config{TLSClientConfig: gateway.clientTLS()})
	defer transport.Close()
	client := newPaymentClient(transport, gateway.URL+"/charges")

	charge := func(order string) {
		key := rand.Text()
		outcome := describe(client.charge(context.Background(), key, order))
		fmt.Printf("%-21s %s (the gateway got %d)\n", order+":", outcome, gateway.timesReceived(key))
		transport.CloseIdleConnections() // the gateway's next failure may need a new connection
	}

	// Not sent.
	gateway.dropConns.Store(maxAttempts)
	charge("long outage")
	gateway.dropConns.Store(maxAttempts - 1)
	charge("brief outage")

	// Sent, but proved unprocessed.
	gateway.refuseCerts.Store(1)
	charge("certificate refused")

	// Maybe processed.
	charge("reply lost")
	charge("gateway crashed")

	// Answered.
	charge("declined")
	charge("redirected")
}

func describe(err error) string {
	switch {
	case err == nil:
		return "charged"
	case errors.Is(err, errNotCharged):
		return errNotCharged.Error()
	}
	return errUnknown.Error()
}
