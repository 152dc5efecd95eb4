package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"

	"github.com/valyala/fasthttp"

	"github.com/silkpool/silkpool"
)

// fullClient has all its connections in use. For it, a refusal is success.
type fullClient struct {
	attempt  func(*url.URL) func() error
	refusal  error
	releases []func()
}

func fillSilkpool(j *job, t *silkpool.Transport) (client, error) {
	c := &fullClient{refusal: silkpool.ErrPoolFull, attempt: func(u *url.URL) func() error {
		req, _ := j.newRequest(u)
		return func() error {
			_, err := t.RoundTrip(req)
			return err
		}
	}}
	req, _ := j.newRequest(j.urls(0)[0])
	return c.fill(j.held, func() (func(), error) {
		resp, err := t.RoundTrip(req)
		return func() { resp.Body.Close() }, err
	})
}

func fillFasthttp(j *job, host *fasthttp.HostClient) (client, error) {
	c := &fullClient{refusal: fasthttp.ErrNoFreeConns, attempt: func(u *url.URL) func() error {
		req, resp := j.newFastRequest(u), new(fasthttp.Response)
		return func() error { return host.Do(req, resp) }
	}}
	return c.fill(j.held, func() (func(), error) {
		conn, err := host.AcquireConn(0, false)
		return func() { host.CloseConn(conn) }, err
	})
}

func (c *fullClient) fill(slots int, hold func() (release func(), err error)) (client, error) {
	for range slots {
		release, err := hold()
		if err != nil {
			c.close()
			return nil, err
		}
		c.releases = append(c.releases, release)
	}
	return c, nil
}

func (c *fullClient) prepare(u *url.URL) (func() error, error) {
	attempt := c.attempt(u)
	return func() error {
		if err := attempt(); !errors.Is(err, c.refusal) {
			return fmt.Errorf("got %v, want a refusal", err)
		}
		return nil
	}, nil
}

func (c *fullClient) close() {
	for _, release := range c.releases {
		release()
	}
}

// stalledConn answers in memory with a head and no body yet, so it stays leased.
type stalledConn struct {
	net.Conn // for the methods that do not matter
	head     *strings.Reader
}

func stalledDialer() func(context.Context, string, string) (net.Conn, error) {
	pipe, _ := net.Pipe()
	return func(context.Context, string, string) (net.Conn, error) {
		return &stalledConn{pipe, strings.NewReader("HTTP/1.1 200 OK\r\nContent-Length: 1000000\r\n\r\n")}, nil
	}
}

func (c *stalledConn) Read(p []byte) (int, error)  { return c.head.Read(p) }
func (c *stalledConn) Write(p []byte) (int, error) { return len(p), nil }
func (c *stalledConn) Close() error                { return nil }
