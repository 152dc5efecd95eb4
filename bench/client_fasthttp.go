package main

import (
	"net/url"
	"time"

	"github.com/valyala/fasthttp"
)

// fastIdleTime is short because each HostClient leaves a goroutine asleep for
// that long, which the next visit has to wait out.
const fastIdleTime = time.Second

type fastClient struct {
	job   *job
	hosts map[string]*fasthttp.HostClient
}

// suitsFasthttp leaves out the workloads about a layer or a feature that it does not have.
func suitsFasthttp(w workload) bool {
	return (!w.direct || w.held > 0) && !w.forward && !w.stallTimeout && !w.hooks && !w.telemetry
}

func openFasthttp(j *job) (client, error) {
	c := &fastClient{job: j, hosts: map[string]*fasthttp.HostClient{}}
	if j.held > 0 {
		return fillFasthttp(j, c.host(j.urls(0)[0]))
	}
	return c, nil
}

func (c *fastClient) host(u *url.URL) *fasthttp.HostClient {
	if c.hosts[u.Host] == nil {
		host := &fasthttp.HostClient{
			Addr: u.Host, Dial: c.job.dialThrough, Name: "Go-http-client/1.1",
			MaxConns: c.job.conns(), MaxIdleConnDuration: fastIdleTime,
		}
		if c.job.tls {
			host.IsTLS, host.TLSConfig = true, c.job.site.tlsConfig()
		}
		c.hosts[u.Host] = host
	}
	return c.hosts[u.Host]
}

func (j *job) newFastRequest(u *url.URL) *fasthttp.Request {
	req := new(fasthttp.Request)
	req.SetRequestURI(u.String())
	req.Header.Set("Accept-Encoding", "gzip")
	if j.upload > 0 {
		req.Header.SetMethod(fasthttp.MethodPost)
		req.SetBodyRaw(j.payload)
	}
	for _, field := range j.fields {
		req.Header.Set(field.name, field.value)
	}
	return req
}

func (c *fastClient) prepare(u *url.URL) (func() error, error) {
	host, req, resp := c.host(u), c.job.newFastRequest(u), new(fasthttp.Response)
	return func() error {
		if err := c.do(host, req, resp); err != nil {
			return err
		}
		body := resp.Body()
		if string(resp.Header.ContentEncoding()) == "gzip" {
			buf := c.job.buffer()
			defer c.job.buffers.Put(buf)
			var err error
			if body, err = fasthttp.AppendGunzipBytes((*buf)[:0], body); err != nil {
				return err
			}
		}
		return checkReply(resp.StatusCode(), len(body), c.job.reply.length)
	}, nil
}

func (c *fastClient) do(host *fasthttp.HostClient, req *fasthttp.Request, resp *fasthttp.Response) error {
	switch {
	case c.job.deadline:
		return host.DoDeadline(req, resp, time.Now().Add(requestTimeout))
	case c.job.timeout:
		return host.DoTimeout(req, resp, requestTimeout)
	}
	return host.Do(req, resp)
}

func (c *fastClient) close() {
	for _, host := range c.hosts {
		host.CloseIdleConnections()
	}
}
