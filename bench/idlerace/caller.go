//go:build linux

package main

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/silkpool/silkpool"
	"github.com/silkpool/silkpool/internal/test/testcert"
)

// client is a kind of caller.
type client struct {
	name     string
	silkpool bool
	keyed    bool // sends Idempotency-Key, which lets net/http replay a POST
	forgets  bool // takes a new Transport before each timed POST, so no lesson helps
}

var clients = []client{
	{name: "net/http"},
	{name: "net/http, `Idempotency-Key`", keyed: true},
	{name: "silkpool", silkpool: true},
	{name: "silkpool, never learning", silkpool: true, forgets: true},
}

const (
	attemptTimeout = 30 * time.Second
	maxAttempts    = 3
)

var (
	payment   = bytes.Repeat([]byte("x"), 200)
	lastOrder atomic.Int64
)

// attempt is one call of Client.Do.
type attempt struct {
	order, number int
	measured      bool // it is one of the POSTs that the table counts
	taught        bool // its Transport had had a lesson
	failed        bool
	proved        bool
}

func (a attempt) path() string { return fmt.Sprintf("/pay/%d/%d", a.order, a.number) }

// caller makes one request at a time, on a Transport of its own.
type caller struct {
	client
	url      string
	http     *http.Client
	taught   bool
	attempts []attempt
}

func newCaller(kind client, url string) *caller {
	c := &caller{client: kind, url: url}
	c.newTransport()
	return c
}

func (c *caller) newTransport() {
	c.close()
	config := trust()
	c.http, c.taught = &http.Client{Transport: &http.Transport{TLSClientConfig: config}}, false
	if c.silkpool {
		c.http.Transport = silkpool.New(silkpool.Config{TLSClientConfig: config})
	}
}

func trust() *tls.Config {
	config := testcert.Client()
	config.ServerName = "origin.test"
	return config
}

func (c *caller) close() {
	if c.http != nil {
		c.http.CloseIdleConnections()
	}
}

// pay posts a new order, and again for as long as that is proved safe. It returns
// the last attempt's error.
func (c *caller) pay(measured bool) error {
	order := int(lastOrder.Add(1))
	for number := 1; ; number++ {
		a := attempt{order: order, number: number, measured: measured && number == 1, taught: c.taught}
		ctx, receipt := silkpool.WithReceipt(context.Background())
		err := c.post(ctx, a)
		a.failed, a.proved = err != nil, receipt.Unprocessed()
		c.attempts = append(c.attempts, a)
		c.taught = c.taught || errors.Is(err, silkpool.ErrReusedConnClosed)
		if !a.proved || number == maxAttempts {
			return err
		}
	}
}

func (c *caller) post(ctx context.Context, a attempt) error {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url+a.path(), bytes.NewReader(payment))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json")
	if c.keyed {
		req.Header.Set("Idempotency-Key", fmt.Sprint(a.order))
	}
	resp, err := c.http.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusCreated {
		return errors.New(resp.Status)
	}
	_, err = io.Copy(io.Discard, resp.Body)
	return err
}
