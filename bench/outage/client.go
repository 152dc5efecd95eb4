//go:build linux

package main

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/silkpool/silkpool"
	"github.com/silkpool/silkpool/internal/test/testcert"
)

// client is a kind of Transport.
type client struct {
	name         string
	newTransport func() http.RoundTripper
}

var clients = []client{
	{"net/http", func() http.RoundTripper { return newNetHTTP() }},
	{"silkpool", func() http.RoundTripper { return silkpool.New(silkpool.Config{TLSClientConfig: tlsConfig()}) }},
}

func newNetHTTP() *http.Transport {
	t := http.DefaultTransport.(*http.Transport).Clone()
	t.Proxy, t.TLSClientConfig = nil, tlsConfig()
	return t
}

func tlsConfig() *tls.Config {
	config := testcert.Client()
	config.ServerName = "origin.test"
	return config
}

var payment = bytes.Repeat([]byte("x"), 200)

func post(c *http.Client, url string, deadline time.Duration) error {
	ctx, cancel := context.WithTimeout(context.Background(), deadline)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(payment))
	if err != nil {
		return err
	}
	resp, err := c.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return errors.New(resp.Status)
	}
	_, err = io.Copy(io.Discard, resp.Body)
	return err
}
