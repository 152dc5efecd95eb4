package main

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/url"

	"github.com/silkpool/silkpool"
	"github.com/silkpool/silkpool/internal/testcert"
)

// stdClient drives an http.RoundTripper.
type stdClient struct {
	job    *job
	client http.Client
	do     func(*http.Request) (*http.Response, error)
}

func openSilkpool(j *job) (client, error) {
	t := silkpool.New(silkpool.Config{
		MaxTotal: j.conns(), MaxPerOrigin: j.conns(), MaxIdle: j.conns(),
		DialContext: j.dial, TLSClientConfig: testcert.Client(), Proxy: j.proxy(),
	})
	if j.held > 0 {
		return fillSilkpool(j, t)
	}
	return newStdClient(j, t), nil
}

func openNetHTTP(j *job) (client, error) {
	// It opens spare connections when callers race, and should not have to drop them.
	return newStdClient(j, &http.Transport{
		MaxIdleConnsPerHost: 2 * j.conns(),
		DialContext:         j.dial, TLSClientConfig: testcert.Client(), Proxy: j.proxy(),
	}), nil
}

func (j *job) proxy() func(*http.Request) (*url.URL, error) {
	if !j.tunnel {
		return nil
	}
	return http.ProxyURL(&url.URL{Scheme: "http", Host: j.site.proxyAddr})
}

func newStdClient(j *job, t http.RoundTripper) *stdClient {
	c := &stdClient{job: j, client: http.Client{Transport: t}, do: t.RoundTrip}
	if !j.direct {
		c.do = c.client.Do
	}
	if j.timeout {
		c.client.Timeout = patience
	}
	return c
}

// newRequest returns a request, and the reader to rewind before sending it again.
func (j *job) newRequest(u *url.URL) (*http.Request, *bytes.Reader) {
	req := &http.Request{Method: http.MethodGet, URL: u, Header: http.Header{}}
	body := bytes.NewReader(j.payload)
	if j.upload > 0 {
		req.Method, req.Body, req.ContentLength = http.MethodPost, io.NopCloser(body), int64(j.upload)
		req.Header.Set("Content-Type", uploadType)
	}
	return req, body
}

func (c *stdClient) prepare(u *url.URL) (func() error, error) {
	req, body := c.job.newRequest(u)
	return func() error {
		body.Reset(c.job.payload)
		if !c.job.deadline {
			return c.exchange(req)
		}
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		return c.exchange(req.WithContext(ctx))
	}, nil
}

func (c *stdClient) exchange(req *http.Request) error {
	resp, err := c.do(req)
	if err != nil {
		return err
	}
	buf := c.job.buffer()
	length, err := readToEnd(resp.Body, *buf)
	c.job.buffers.Put(buf)
	if err != nil {
		resp.Body.Close()
		return err
	}
	if err := resp.Body.Close(); err != nil {
		return err
	}
	return checkReply(resp.StatusCode, length, c.job.reply.length)
}

// readToEnd stands in for io.ReadFull, which gives the same error for a body that is
// shorter than buf as for one that was cut off.
func readToEnd(body io.Reader, buf []byte) (length int, err error) {
	for length < len(buf) {
		n, err := body.Read(buf[length:])
		if length += n; err == io.EOF {
			return length, nil
		} else if err != nil {
			return length, err
		}
	}
	return length, io.ErrShortBuffer
}

func (c *stdClient) close() { c.client.CloseIdleConnections() }
