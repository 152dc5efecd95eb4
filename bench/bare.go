package main

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

const (
	bareBufferSize = 4 << 10  // at first: a request may grow it
	bareMaxInline  = 16 << 10 // the largest request body that shares the head's write
)

// bareTransport is the least that an http.RoundTripper can do, and so the limit for
// any. It has one connection and one caller. It validates nothing, ignores the
// context, and understands only replies with a Content-Length and no repeated field.
type bareTransport struct {
	conn         net.Conn
	buf          []byte // holds the request, and then the start of its reply
	targetPrefix string // the scheme and host, for a forward proxy
	fixedFields  string
}

func newBareTransport(conn net.Conn) *bareTransport {
	return &bareTransport{
		conn: conn, buf: make([]byte, bareBufferSize),
		fixedFields: "User-Agent: Go-http-client/1.1\r\nAccept-Encoding: gzip\r\n",
	}
}

func (t *bareTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	if err := t.send(req); err != nil {
		return nil, err
	}
	head, early, err := readHead(t.conn, t.buf)
	if err != nil {
		return nil, err
	}
	reply := new(bareReply)
	if err := reply.parse(head); err != nil {
		return nil, err
	}
	reply.body = bareBody{conn: t.conn, early: early, left: int(reply.ContentLength)}
	reply.Request, reply.Body = req, &reply.body
	return &reply.Response, nil
}

func (t *bareTransport) send(req *http.Request) error {
	out := appendAll(t.buf[:0], req.Method, " ", t.targetPrefix, req.URL.RequestURI(), " HTTP/1.1\r\nHost: ", req.URL.Host, "\r\n", t.fixedFields)
	for name, values := range req.Header {
		for _, value := range values {
			out = appendAll(out, name, ": ", value, "\r\n")
		}
	}
	size := int(req.ContentLength)
	if req.Body != nil {
		defer req.Body.Close()
		out = strconv.AppendInt(append(out, "Content-Length: "...), req.ContentLength, 10)
		out = append(out, "\r\n"...)
	}
	out = append(out, "\r\n"...)
	if 0 < size && size <= bareMaxInline {
		out = slices.Grow(out, size)[:len(out)+size]
		if _, err := io.ReadFull(req.Body, out[len(out)-size:]); err != nil {
			return err
		}
	}
	t.buf = out[:cap(out)]
	_, err := t.conn.Write(out)
	if err == nil && size > bareMaxInline {
		_, err = io.Copy(t.conn, req.Body)
	}
	return err
}

func appendAll(out []byte, texts ...string) []byte {
	for _, text := range texts {
		out = append(out, text...)
	}
	return out
}

// bareReply puts a Response, its Body and a few header values in one allocation.
type bareReply struct {
	http.Response
	body   bareBody
	values [8]string
}

// parse takes a head without its last two line ends.
func (r *bareReply) parse(head []byte) error {
	count := capitalizeNames(head)
	line, rest, _ := strings.Cut(string(head), "\n")
	r.Proto, r.Status, _ = strings.Cut(strings.TrimSuffix(line, "\r"), " ")
	r.ProtoMajor, r.ProtoMinor = 1, 1
	r.StatusCode, _ = strconv.Atoi(r.Status[:min(len(r.Status), 3)])

	values := r.values[:]
	if count > len(values) {
		values = make([]string, count)
	}
	r.Header, r.ContentLength = make(http.Header, count), -1
	for i := range count {
		line, rest = cutAt(rest, '\n')
		name, value := cutAt(line, ':')
		values[i] = strings.TrimSuffix(strings.TrimPrefix(value, " "), "\r")
		r.Header[name] = values[i : i+1 : i+1]
		if name == "Content-Length" {
			length, _ := strconv.Atoi(values[i])
			r.ContentLength = int64(length)
		}
	}
	if r.ContentLength < 0 {
		return fmt.Errorf("got %q, want a Content-Length", head)
	}
	return nil
}

func cutAt(text string, separator byte) (before, after string) {
	if i := strings.IndexByte(text, separator); i >= 0 {
		return text[:i], text[i+1:]
	}
	return text, ""
}

// capitalizeNames makes the names in head canonical where they lie, and counts them.
func capitalizeNames(head []byte) (count int) {
	for {
		end := bytes.IndexByte(head, '\n')
		if end < 0 {
			return count
		}
		head, count = head[end+1:], count+1
		wrongCase := byte('a')
		for i, c := range head {
			if c == ':' {
				break
			}
			if c-wrongCase < 26 {
				head[i] = c ^ ('a' - 'A')
			}
			wrongCase = 'A'
			if c == '-' {
				wrongCase = 'a'
			}
		}
	}
}

// bareBody points into the transport's buffer, so it must be read to its end before
// the next request.
type bareBody struct {
	conn  net.Conn
	early []byte // what came with the head
	left  int
}

func (b *bareBody) Read(p []byte) (n int, err error) {
	p = p[:min(len(p), b.left)]
	if len(b.early) > 0 {
		n = copy(p, b.early)
		b.early = b.early[n:]
	} else if len(p) > 0 {
		n, err = b.conn.Read(p)
	}
	b.left -= n
	if b.left == 0 {
		return n, io.EOF
	}
	return n, err
}

func (b *bareBody) Close() error { return nil }
