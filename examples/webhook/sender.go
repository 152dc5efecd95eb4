package main

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"github.com/silkpool/silkpool"
	"github.com/silkpool/silkpool/drain"
)

const (
	deliveryTimeout = 10 * time.Second
	drainTimeout    = 2 * time.Second
	excerptBytes    = 16
)

// senderConfig takes the address check. In production, pass silkpool.PublicAddr.
func senderConfig(allow func(netip.AddrPort) bool) silkpool.Config {
	return silkpool.Config{
		AllowAddr:    allow,
		MaxTotal:     256,
		MaxPerOrigin: 4, // shared by all tenants that name the origin
		// A tenant can name any number of origins, so only this keeps one slow
		// tenant from taking every connection. Sixteen slow tenants still can.
		MaxPerPartition:        16,
		DisableCompression:     true, // a small reply could decompress to a huge one
		MaxResponseHeaderBytes: 16 << 10,
	}
}

// sender posts events to URLs that its tenants have chosen.
type sender struct {
	client  *http.Client
	timeout time.Duration // of one delivery
}

func newSender(cfg silkpool.Config) *sender {
	return &sender{timeout: deliveryTimeout, client: &http.Client{
		Transport:     silkpool.New(cfg),
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// delivery is what the log keeps of a receiver's reply.
type delivery struct {
	status   int
	excerpt  string
	connKept bool
}

// deliver counts the request against tenant, which must not be empty: "" means no
// partition, and so no MaxPerPartition.
//
// WARNING: the error is for your own log. Show a customer only customerMessage(err).
func (s *sender) deliver(ctx context.Context, tenant, url, body string) (delivery, error) {
	ctx, cancel := context.WithTimeout(silkpool.WithPartition(ctx, tenant), s.timeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(body))
	if err != nil {
		return delivery{}, err
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := s.client.Do(req)
	if err != nil {
		return delivery{}, err
	}

	// The status alone says whether the delivery succeeded. A body that is too long,
	// slow or broken only prevents reuse of the connection, so read errors are ignored.
	excerpt, _ := io.ReadAll(io.LimitReader(resp.Body, excerptBytes))
	drainCtx, cancelDrain := context.WithTimeout(ctx, drainTimeout)
	defer cancelDrain()
	drained, _ := drain.Response(drainCtx, resp, 0) // closes the body
	return delivery{resp.StatusCode, string(excerpt), drained.Reusable}, nil
}

// customerMessage describes a failed delivery in words that a customer may see.
//
// WARNING: never show a customer err.Error(). The text of a denial holds the internal
// address that the URL resolved to, so a customer could map your network with it.
// Other errors name your DNS server, your own address, or another tenant's origin.
func customerMessage(err error) string {
	dnsErr, isDNS := errors.AsType[*net.DNSError](err)
	switch {
	case errors.Is(err, silkpool.ErrAddrDenied), isDNS && dnsErr.IsNotFound:
		// One message for both, or it would tell which internal names exist.
		return "the host has no public address"
	case errors.Is(err, silkpool.ErrPoolFull):
		return "not sent: too many deliveries at once"
	case errors.Is(err, context.DeadlineExceeded):
		return "no response in time"
	}
	return "the request failed"
}
