package main

import (
	"context"
	"io"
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

// senderConfig takes the guard, which in production is silkpool.PublicAddr itself.
func senderConfig(allow func(netip.AddrPort) bool) silkpool.Config {
	return silkpool.Config{
		AllowAddr:    allow,
		MaxTotal:     256,
		MaxPerOrigin: 4, // shared by all tenants that name the origin
		// A tenant can name any number of origins, so only this keeps one slow
		// tenant from taking every connection. Sixteen slow tenants still can.
		MaxPerPartition:        16,
		DisableCompression:     true, // a few bytes could unpack into many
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
func (s *sender) deliver(ctx context.Context, tenant, url, event string) (delivery, error) {
	ctx, cancel := context.WithTimeout(silkpool.WithPartition(ctx, tenant), s.timeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(event))
	if err != nil {
		return delivery{}, err
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := s.client.Do(req)
	if err != nil {
		return delivery{}, err
	}

	// The status has settled the delivery. A body that is too long, slow or broken
	// costs only the connection, so the errors of reading it are dropped.
	excerpt, _ := io.ReadAll(io.LimitReader(resp.Body, excerptBytes))
	drainCtx, cancelDrain := context.WithTimeout(ctx, drainTimeout)
	defer cancelDrain()
	drained, _ := drain.Response(drainCtx, resp, 0) // closes the body
	return delivery{resp.StatusCode, string(excerpt), drained.Reusable}, nil
}
