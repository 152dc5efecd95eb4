package otelx

import (
	"io"
	"net/http"
	"runtime"
	"sync/atomic"
)

// countingBody counts what is read from a body. It passes Read's buffer on as it
// is, which is how the Transport recognises a drain.
type countingBody struct {
	io.ReadCloser
	count atomic.Int64
}

func (b *countingBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.count.Add(int64(n))
	return n, err
}

// watchedBody is a Response.Body that ends its call.
type watchedBody struct {
	source   countingBody
	declared int64 // Response.ContentLength
	decoded  bool
	call     *call
	onDrop   runtime.Cleanup
}

// upstream is the writing half of the body of a 101.
type upstream interface {
	io.Writer
	CloseWrite() error
}

func watchBody(c *call, resp *http.Response) io.ReadCloser {
	b := &watchedBody{source: countingBody{ReadCloser: resp.Body}, declared: resp.ContentLength, decoded: resp.Uncompressed, call: c}
	b.onDrop = runtime.AddCleanup(b, (*call).endDropped, c)
	if writer, ok := resp.Body.(upstream); ok {
		return &upgradedBody{b, writer}
	}
	return b
}

func (b *watchedBody) Read(p []byte) (int, error) {
	defer runtime.KeepAlive(b)
	n, err := b.source.Read(p)
	if err == io.EOF {
		b.end(b.received(), nil)
	} else if err != nil {
		b.end(b.received(), err)
	}
	return n, err
}

// Close ends the call first, so that a Read which it interrupts is no failure.
func (b *watchedBody) Close() error {
	b.end(max(b.declared, b.received()), nil)
	return b.source.Close()
}

// received is the size so far as it was sent, which the conventions ask for.
func (b *watchedBody) received() int64 {
	if b.decoded {
		return b.call.t.observed.PayloadBytes(b.source.ReadCloser)
	}
	return b.source.count.Load()
}

func (b *watchedBody) end(size int64, err error) {
	if !b.call.ended.Load() {
		b.onDrop.Stop()
		b.call.end(size, err)
	}
	runtime.KeepAlive(b)
}

type upgradedBody struct {
	*watchedBody
	upstream
}

func (b *upgradedBody) Write(p []byte) (int, error) {
	n, err := b.upstream.Write(p)
	if err != nil {
		b.end(b.received(), err)
	}
	return n, err
}
