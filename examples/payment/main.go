// Payment shows a client that never charges twice. It sends a request again only
// if a Receipt proves that it was not sent, and follows no redirect.
//
// The part to copy is client.go.
package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/silkpool/silkpool"
)

func main() {
	gateway := startGateway()
	defer gateway.Close()
	trust := gateway.Client().Transport.(*http.Transport).TLSClientConfig
	transport := silkpool.New(silkpool.Config{TLSClientConfig: trust})
	defer transport.Close()
	client := newPaymentClient(transport, gateway.URL)

	charge := func(order string) {
		outcome := describe(client.charge(context.Background(), order))
		fmt.Printf("%-16s %s (the gateway got %d)\n", order+":", outcome, gateway.timesReceived(order))
	}
	gateway.dropConns.Store(maxAttempts)
	charge("long outage")
	gateway.dropConns.Store(maxAttempts - 1)
	charge("brief outage")
	charge("redirected")
	charge("reply lost")
}

func describe(status int, err error) string {
	switch {
	case err == nil:
		return fmt.Sprint(status, " ", http.StatusText(status))
	case errors.Is(err, errNotCharged):
		return errNotCharged.Error()
	}
	return errUnknown.Error()
}
