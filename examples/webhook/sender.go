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

// sender posts events to URLs that strangers have chosen.
type sender struct{ client *http.Client }

// newSender takes the guard, which in production is silkpool.PublicAddr itself.
func newSender(allow func(netip.AddrPort) bool) *sender {
	transport := silkpool.New(silkpool.Config{
		AllowAddr:              allow,
		MaxTotal:               256,
		MaxPerOrigin:           4,    // one slow receiver cannot take every slot
		DisableCompression:     true, // nor can a few bytes unpack into many
		MaxResponseHeaderBytes: 16 << 10,
	})
	return &sender{&http.Client{
		Transport:     transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// delivery is what the log keeps of a receiver's reply.
type delivery struct {
	status   int
	excerpt  string
	connKept bool
}

func (s *sender) deliver(ctx context.Context, url, event string) (delivery, error) {
	ctx, cancel := context.WithTimeout(ctx, deliveryTimeout)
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
