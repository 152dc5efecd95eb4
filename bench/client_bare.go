package main

import (
	"encoding/base64"
	"net"
	"net/url"
)

// bareClient gives each caller an http.Client of its own, on a bareTransport.
type bareClient struct {
	job   *job
	conns []net.Conn
}

// suitsBare leaves out the workloads that are about a full pool, a decoder or telemetry.
func suitsBare(w workload) bool { return w.held == 0 && !w.reply.coded && !w.telemetry }

func openBare(j *job) (client, error) { return &bareClient{job: j}, nil }

func (c *bareClient) prepare(u *url.URL) (func() error, error) {
	conn, err := c.job.connect(u)
	if err != nil {
		return nil, err
	}
	c.conns = append(c.conns, conn)
	t := newBareTransport(conn)
	if c.job.forward {
		t.targetPrefix = "http://" + u.Host
		t.fixedFields += "Proxy-Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(proxyUser.String())) + "\r\n"
	}
	return newStdClient(c.job, t).prepare(u)
}

func (c *bareClient) close() {
	for _, conn := range c.conns {
		conn.Close()
	}
}
