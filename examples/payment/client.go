package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/silkpool/silkpool"
)

const (
	maxAttempts    = 3
	attemptTimeout = 10 * time.Second
	firstPause     = 20 * time.Millisecond
)

var (
	errNotCharged = errors.New("not charged")
	errUnknown    = errors.New("outcome unknown, reconcile before charging again")
)

// paymentClient delivers each charge at most once.
type paymentClient struct {
	http *http.Client
	url  string
}

func newPaymentClient(transport *silkpool.Transport, url string) *paymentClient {
	return &paymentClient{url: url, http: &http.Client{
		Transport: transport,
		// Following a 307 or a 308 would post the charge a second time.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// charge returns the gateway's status, or else errNotCharged or errUnknown.
func (c *paymentClient) charge(ctx context.Context, order string) (status int, err error) {
	for attempt := 1; ; attempt++ {
		// A Receipt covers all that is sent under it, so each attempt needs its own.
		attemptCtx, receipt := silkpool.WithReceipt(ctx)
		status, err := c.post(attemptCtx, order)
		switch {
		case err == nil:
			return status, nil
		case !receipt.NotSent():
			return 0, fmt.Errorf("%w: %w", errUnknown, err)
		case attempt == maxAttempts:
			return 0, fmt.Errorf("%w: %w", errNotCharged, err)
		}
		select {
		case <-time.After(firstPause << (attempt - 1)):
		case <-ctx.Done():
			return 0, fmt.Errorf("%w: %w", errNotCharged, context.Cause(ctx))
		}
	}
}

func (c *paymentClient) post(ctx context.Context, order string) (status int, err error) {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url, strings.NewReader(order))
	if err != nil {
		return 0, err
	}
	resp, err := c.http.Do(req)
	if err != nil {
		return 0, err
	}
	defer resp.Body.Close()
	return resp.StatusCode, nil
}
