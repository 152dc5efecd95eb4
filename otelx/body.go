package otelx

import (
	"io"
	"net/http"
	"runtime"
	"time"
)

// watchedBody is a Response.Body that ends its call. It passes Read's buffer on as
// it is, which is how the Transport recognises a drain.
type watchedBody struct {
	source io.ReadCloser
	call   *call
	onDrop *tripwire // belongs to whoever claims the call's end
}

// upstream is the writing half of the body of a 101.
type upstream interface {
	io.Writer
	CloseWrite() error
}

func watchBody(c *call, resp *http.Response) io.ReadCloser {
	b := &watchedBody{source: resp.Body, call: c, onDrop: setTripwire(c)}
	if writer, ok := resp.Body.(upstream); ok {
		b.source = &countingBody{ReadCloser: resp.Body} // the Transport has let go of it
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
		// Shutdown or a deadline may have cut the body off, with no Read to say so.
		closedAt, cutOff := time.Now(), b.call.t.observed.Failure(b.source)
		defer func() { b.call.report(ending{at: closedAt, err: cutOff, received: b.received()}) }()
	}
	return b.source.Close()
}

// received is the size so far as it was sent, which the conventions ask for.
func (b *watchedBody) received() int64 {
	if stream, ok := b.source.(*countingBody); ok {
		return stream.count.Load()
	}
	return b.call.t.observed.Received(b.source)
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
