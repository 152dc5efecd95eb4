package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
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

// paymentClient sends a charge again only on proof that the gateway did not get it.
type paymentClient struct {
	http *http.Client
	url  string // of the gateway's charges
}

func newPaymentClient(transport *silkpool.Transport, url string) *paymentClient {
	return &paymentClient{url: url, http: &http.Client{
		Transport: transport,
		// Following a 307 or a 308 would post the charge a second time.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// charge returns nil, errNotCharged or errUnknown. Store key with the order before
// calling it. Every attempt carries that key, because Unprocessed can be wrong
// with a few unusual servers.
func (c *paymentClient) charge(ctx context.Context, key, order string) error {
	for attempt := 1; ; attempt++ {
		// A Receipt covers all that is sent under it, so each attempt needs its own.
		attemptCtx, receipt := silkpool.WithReceipt(ctx)
		status, err := c.post(attemptCtx, key, order)
		switch {
		case err == nil:
			return c.checkStatus(ctx, key, status)
		case !receipt.Unprocessed():
			return c.reconcile(ctx, key, err)
		case attempt == maxAttempts:
			return fmt.Errorf("%w: %w", errNotCharged, err)
		}
		select {
		case <-time.After(firstPause << (attempt - 1)):
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", errNotCharged, context.Cause(ctx))
		}
	}
}

// checkStatus trusts only two statuses. After any other, even a 5xx, the gateway
// may have made the charge.
func (c *paymentClient) checkStatus(ctx context.Context, key string, status int) error {
	switch status {
	case http.StatusCreated:
		return nil
	case http.StatusPaymentRequired:
		return fmt.Errorf("%w: declined", errNotCharged)
	}
	return c.reconcile(ctx, key, fmt.Errorf("status %d", status))
}

// reconcile asks the gateway about a charge whose outcome is unknown. "Not found"
// proves nothing, because the charge may still be on its way or in a queue.
func (c *paymentClient) reconcile(ctx context.Context, key string, cause error) error {
	req, err := http.NewRequest(http.MethodGet, c.url+"/"+url.PathEscape(key), nil)
	if err != nil {
		return fmt.Errorf("%w: %w", errUnknown, errors.Join(cause, err))
	}
	status, err := c.do(ctx, req)
	if status == http.StatusOK {
		return nil
	}
	return fmt.Errorf("%w: %w", errUnknown, errors.Join(cause, err))
}

func (c *paymentClient) post(ctx context.Context, key, order string) (status int, err error) {
	req, err := http.NewRequest(http.MethodPost, c.url, strings.NewReader(order))
	if err != nil {
		return 0, err
	}
	req.Header.Set("Idempotency-Key", key)
	return c.do(ctx, req)
}

func (c *paymentClient) do(ctx context.Context, req *http.Request) (status int, err error) {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	resp, err := c.http.Do(req.WithContext(ctx))
	if err != nil {
		return 0, err
	}
	defer resp.Body.Close()
	return resp.StatusCode, nil
}
