//go:build linux

package main

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/silkpool/silkpool"
	"github.com/silkpool/silkpool/internal/test/testcert"
)

// client is a kind of caller.
type client struct {
	name        string
	silkpool    bool
	keyed       bool // sends Idempotency-Key, which lets net/http replay a POST
	neverLearns bool // takes a new Transport before each timed POST, so that no learned limit helps
}

var clients = []client{
	{name: "net/http"},
	{name: "net/http, `Idempotency-Key`", keyed: true},
	{name: "silkpool", silkpool: true},
	{name: "silkpool, never learning", silkpool: true, neverLearns: true},
}

const (
	attemptTimeout = 30 * time.Second
	maxAttempts    = 3

	// idleConnTimeout is longer than any pause. A shorter one in Stats is a learned limit.
	idleConnTimeout = 90 * time.Second
)

var (
	payment   = bytes.Repeat([]byte("x"), 200)
	lastOrder atomic.Int64
)

// attempt is one call of Client.Do.
type attempt struct {
	order, number int
	measured      bool // it is one of the POSTs that the table counts
	learned       bool // its Transport had learned an idle limit
	failed        bool
	proved        bool
}

func (a attempt) path() string { return fmt.Sprintf("/pay/%d/%d", a.order, a.number) }

// caller makes one request at a time, on a Transport of its own.
type caller struct {
	client
	site     *site
	http     *http.Client
	learned  bool // the Transport has learned an idle limit
	dials    atomic.Int64
	attempts []attempt
}

func newCaller(kind client, site *site) *caller {
	c := &caller{client: kind, site: site}
	c.newTransport()
	return c
}

func (c *caller) newTransport() {
	c.close()
	var t http.RoundTripper = &http.Transport{TLSClientConfig: tlsConfig(), DialContext: c.dial, IdleConnTimeout: idleConnTimeout}
	if c.silkpool {
		t = silkpool.New(silkpool.Config{TLSClientConfig: tlsConfig(), DialContext: c.dial, IdleConnTimeout: idleConnTimeout})
	}
	c.http, c.learned = &http.Client{Transport: t}, false
}

// dial must not wrap the connection: a Receipt has no proof for a wrapped one.
func (c *caller) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	c.dials.Add(1)
	return new(net.Dialer).DialContext(ctx, network, addr)
}

// showsLearnedLimit can tell only while the Transport has a connection.
func (c *caller) showsLearnedLimit() bool {
	t, ok := c.http.Transport.(*silkpool.Transport)
	if !ok {
		return false
	}
	origins := t.Stats().Origins
	return len(origins) > 0 && origins[0].IdleConnTimeout < idleConnTimeout
}

func tlsConfig() *tls.Config {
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
		a := attempt{order: order, number: number, measured: measured && number == 1, learned: c.learned}
		ctx, receipt := silkpool.WithReceipt(context.Background())
		err := c.post(ctx, a)
		a.failed, a.proved = err != nil, receipt.Unprocessed()
		c.attempts = append(c.attempts, a)
		c.learned = c.learned || c.showsLearnedLimit()
		if !a.proved || number == maxAttempts {
			return err
		}
	}
}

func (c *caller) post(ctx context.Context, a attempt) error {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.site.url+a.path(), bytes.NewReader(payment))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json")
	if c.site.askForHint {
		req.Header.Set("Connection", "keep-alive")
	}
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
