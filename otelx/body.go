package otelx

import (
	"io"
	"net/http"
	"runtime"
	"time"
)

// watchedBody is a Response.Body that ends its call.
type watchedBody struct {
	source  countingBody
	decoded bool
	call    *call
	onDrop  *tripwire // belongs to whoever claims the call's end
}

// upstream is the writing half of the body of a 101.
type upstream interface {
	io.Writer
	CloseWrite() error
}

func watchBody(c *call, resp *http.Response) io.ReadCloser {
	b := &watchedBody{source: countingBody{ReadCloser: resp.Body}, decoded: resp.Uncompressed, call: c, onDrop: setTripwire(c)}
	if writer, ok := resp.Body.(upstream); ok {
		return &upgradedBody{b, writer}
	}
	return b
}

func (b *watchedBody) Read(p []byte) (int, error) {
	n, err := b.source.Read(p)
	if err == io.EOF {
		b.end(nil)
	} else if err != nil {
		b.end(err)
	}
	runtime.KeepAlive(b)
	return n, err
}

// Close claims the end first, so that a Read which it interrupts is no failure.
// It reports last, so that the slot is free whatever the user's callbacks do.
func (b *watchedBody) Close() error {
	if b.claimEnd() {
		closedAt := time.Now()
		defer func() { b.call.report(ending{at: closedAt, received: b.received()}) }()
	}
	return b.source.Close()
}

// received is the size so far as it was sent, which the conventions ask for.
func (b *watchedBody) received() int64 {
	if b.decoded {
		return b.call.t.observed.Received(b.source.ReadCloser)
	}
	return b.source.count.Load()
}

func (b *watchedBody) end(err error) {
	if b.claimEnd() {
		b.call.report(ending{err: err, received: b.received()})
	}
}

func (b *watchedBody) claimEnd() bool {
	if b.call.ended.Swap(true) {
		return false
	}
	wire := b.onDrop
	b.onDrop = nil
	wire.recycle()
	return true
}

type upgradedBody struct {
	*watchedBody
	upstream
}

func (b *upgradedBody) Write(p []byte) (int, error) {
	n, err := b.upstream.Write(p)
	if err != nil {
		b.end(err)
	}
	runtime.KeepAlive(b)
	return n, err
}
