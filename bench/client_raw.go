package main

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
)

// maxHeadSize is enough for any response head of the site.
const maxHeadSize = 2 << 10

type rawClient struct {
	job     *job
	encoded map[string][]byte // by host, so that callers share an upload as in the other clients
	conns   []net.Conn
}

// suitsRaw leaves out the workloads that are about an API, a pool, a route or a decoder.
func suitsRaw(w workload) bool {
	return !w.direct && !w.deadline && !w.timeout && !w.forward && !w.reply.coded
}

func openRaw(j *job) (client, error) {
	return &rawClient{job: j, encoded: map[string][]byte{}}, nil
}

func (c *rawClient) prepare(u *url.URL) (_ func() error, err error) {
	if c.encoded[u.Host] == nil {
		req, _ := c.job.newRequest(u)
		if c.encoded[u.Host], err = httputil.DumpRequestOut(req, true); err != nil {
			return nil, err
		}
	}
	conn, err := c.job.connect(u)
	if err != nil {
		return nil, err
	}
	c.conns = append(c.conns, conn)
	request, head := c.encoded[u.Host], make([]byte, maxHeadSize)
	return func() error { return c.exchange(conn, request, head) }, nil
}

func (c *rawClient) exchange(conn net.Conn, request, head []byte) error {
	early, err := rawRoundTrip(conn, request, head)
	if err != nil {
		return err
	}
	buf := c.job.buffer()
	defer c.job.buffers.Put(buf)
	late, err := io.ReadAtLeast(conn, *buf, c.job.reply.length-early)
	if err != nil {
		return err
	}
	return checkReply(http.StatusOK, early+late, c.job.reply.length)
}

// rawRoundTrip writes a request and reads the head of a 200 into buf. It returns how
// much of the body came with that.
func rawRoundTrip(conn net.Conn, request, buf []byte) (early int, err error) {
	if _, err := conn.Write(request); err != nil {
		return 0, err
	}
	head, body, err := readHead(conn, buf)
	if err != nil {
		return 0, err
	}
	if _, status, _ := bytes.Cut(head, []byte(" ")); !bytes.HasPrefix(status, []byte("200 ")) {
		return 0, fmt.Errorf("got %q, want status 200", head)
	}
	return len(body), nil
}

// readHead reads into buf until it holds a blank line, and returns what lies on each side of that.
func readHead(conn net.Conn, buf []byte) (head, early []byte, err error) {
	for filled, whole := 0, false; !whole; {
		n, err := io.ReadAtLeast(conn, buf[filled:], 1)
		if err != nil {
			return nil, nil, err
		}
		filled += n
		head, early, whole = bytes.Cut(buf[:filled], []byte("\r\n\r\n"))
	}
	return head, early, nil
}

func (c *rawClient) close() {
	for _, conn := range c.conns {
		conn.Close()
	}
}
