package h1

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/textproto"
	"strconv"
	"strings"
)

// maxSharedBody is the most body that shares one allocation with the head. A
// caller who keeps a header value keeps that much alive with it.
const maxSharedBody = 2 << 10

// Reader is the receiving half of one exchange. Call Reset and ReadHead, then
// read the body. It is not safe for concurrent use. After any error its
// connection is unfit for reuse.
type Reader struct {
	in        input
	req       *Request
	headLimit int64
	afterHead string // the bytes that followed the head in its string, if they were few
	objection Reason // what the head alone says against reuse
	keepAlive int    // the server's hint in seconds, or -1
	body      bodyState
}

// Reset makes r read the response to req from src. The head and the
// informational heads before it may take up to maxHeadBytes together, and a
// trailer section as much again.
func (r *Reader) Reset(src io.Reader, req *Request, maxHeadBytes int64) {
	r.in.release()
	*r = Reader{in: input{src: src}, req: req, headLimit: max(maxHeadBytes, 0)}
}

// Release gives up the buffer, and with it any bytes not yet read.
func (r *Reader) Release() { r.in.release() }

// Began reports whether any byte of a response has arrived.
func (r *Reader) Began() bool { return r.in.consumed > 0 || r.in.to > 0 }

// ReadHead skips informational heads and fills resp, all but its Body, Request
// and TLS, from the final one. A 101 is final. The header's value slices use
// room, which may be nil, if it is large enough.
//
// A read error before the first byte comes back unchanged.
func (r *Reader) ReadHead(resp *http.Response, room []string) error {
	if r.in.fill(); !r.Began() {
		return r.in.err
	}
	trace := r.req.opts.Trace
	if trace != nil && trace.GotFirstResponseByte != nil {
		trace.GotFirstResponseByte()
	}
	if err := r.refuseHTTP2(); err != nil {
		return err
	}
	expecting, budget := r.req.goAhead != nil, r.headLimit
	for {
		start := r.in.consumed
		if err := r.readOneHead(resp, room, budget); err != nil {
			return err
		}
		code := resp.StatusCode
		if code/100 != 1 || code == http.StatusSwitchingProtocols {
			// A server that keeps the connection still expects the body it was promised.
			r.req.answer(!resp.Close && !r.req.req.Close)
			return nil
		}
		if expecting && code == http.StatusContinue {
			if trace != nil && trace.Got100Continue != nil {
				trace.Got100Continue()
			}
			expecting = false
			r.req.answer(true)
		}
		budget -= r.in.consumed - start
		if trace != nil && trace.Got1xxResponse != nil {
			if err := trace.Got1xxResponse(code, textproto.MIMEHeader(resp.Header)); err != nil {
				return err
			}
			budget = r.headLimit // the hook can end an endless run by itself
		}
		*resp, room = http.Response{}, nil
	}
}

// readOneHead parses lines as they arrive, so that a peer which is not speaking
// HTTP is found out at once. Usually one read, and so one string, holds them all.
func (r *Reader) readOneHead(resp *http.Response, room []string, budget int64) error {
	fields := fieldParser{room: room}
	for {
		data, err := r.awaitLine(budget)
		if err != nil {
			return err
		}
		size, lines, done := measureLines(data)
		if size == 0 {
			// The source ended within this line; it may be malformed as well as cut.
			if err := parseHeadLines(resp, &fields, string(data), 1); err != nil {
				return err
			}
			return r.in.cut()
		}
		keep := size
		if rest := r.in.buffered(); done && len(rest)-size <= maxSharedBody {
			data, keep = rest, len(rest)
		}
		text := string(data[:keep])
		r.afterHead = text[size:]
		r.in.consume(size)
		budget -= int64(size)
		if err := parseHeadLines(resp, &fields, text[:size], lines); err != nil {
			return err
		}
		if done {
			fields.finish()
			resp.Header = fields.header
			return r.frame(resp, fields.notes)
		}
	}
}

// awaitLine returns the buffered bytes within budget, once they hold a line end
// or the source has ended.
func (r *Reader) awaitLine(budget int64) ([]byte, error) {
	for scanned := 0; ; r.in.fill() {
		data := r.in.buffered()
		data = data[:min(int64(len(data)), budget)]
		switch {
		case bytes.IndexByte(data[scanned:], '\n') >= 0:
			return data, nil
		case int64(len(data)) == budget:
			return nil, fmt.Errorf("net/http: server response headers exceeded %d bytes; aborted", r.headLimit)
		case r.in.err == io.EOF:
			return data, nil
		case r.in.err != nil:
			return nil, r.in.err
		}
		scanned = len(data)
	}
}

func parseHeadLines(resp *http.Response, fields *fieldParser, text string, lines int) error {
	var line string
	if resp.Proto == "" && text != "" {
		line, text = cutLine(text)
		if err := parseStatusLine(resp, line); err != nil {
			return err
		}
		lines--
	}
	return fields.parseAll(text, lines)
}

func parseStatusLine(resp *http.Response, line string) error {
	proto, status, ok := strings.Cut(line, " ")
	if !ok {
		return fmt.Errorf("malformed HTTP response %q", excerpt(line))
	}
	status = strings.TrimLeft(status, " ")
	digits, _, _ := strings.Cut(status, " ")
	code, err := strconv.Atoi(digits)
	if len(digits) != 3 || err != nil || code < 0 {
		return fmt.Errorf("malformed HTTP status code %q", excerpt(digits))
	}
	if resp.ProtoMajor, resp.ProtoMinor, ok = http.ParseHTTPVersion(proto); !ok {
		return fmt.Errorf("malformed HTTP version %q", excerpt(proto))
	}
	resp.Proto, resp.Status, resp.StatusCode = proto, status, code
	return nil
}
