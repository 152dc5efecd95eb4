package exchange

import (
	"errors"
	"io"
	"io/fs"
	"sync/atomic"
	"time"

	"github.com/silkpool/silkpool/internal/call"
	"github.com/silkpool/silkpool/internal/httperr"
	"github.com/silkpool/silkpool/internal/scratch"
	"github.com/silkpool/silkpool/internal/task"
)

const (
	// uploadGrace is how long the end of a response waits for its upload.
	uploadGrace = 50 * time.Millisecond
	// replyGrace ends the wait for a response after a failed write, where nothing
	// else is sure to.
	replyGrace = time.Second
	// stallStride is the most that one write carries under StallTimeout, so that
	// movement shows even where the kernel cannot be asked.
	stallStride = 32 << 10
)

// upload is the goroutine that writes whatever may block, so that an early
// response wins over a write error and full duplex works.
type upload struct {
	x       *Exchange
	task    *task.Task
	sent    atomic.Bool // the request's last byte is written
	awaited bool        // the response has spent its uploadGrace

	// These belong to the goroutine.
	began    bool
	writeErr error
}

// startUpload sends x.encoded and the body, or else the rest of what the socket has begun to write.
func (x *Exchange) startUpload() {
	u, buf, encoded := &upload{x: x, began: x.wrote}, x.buf, x.encoded
	x.upload, x.wrote, x.buf, x.encoded = u, true, nil, nil
	x.watchStall().set(uploading, true)

	var w io.Writer = u
	// One sendfile would hide all movement from StallTimeout.
	if sink := x.sock.ReaderFrom(); sink != nil && x.stall == nil {
		w = fileUpload{u, sink}
	}
	u.task = x.call.Upload(func() error {
		task.Try(func() error {
			defer x.out.CloseBody() // Send has not, if it panics or exits
			return x.out.Send(w, encoded)
		}, u.end)
		if buf != nil {
			scratch.Put(buf)
		}
		return nil
	})
}

func (u *upload) Write(p []byte) (n int, err error) {
	x, last, stride := u.x, u.x.out.Finishing(), len(p)
	if x.stall != nil {
		stride = stallStride
	}
	for more := true; more; more = n < len(p) && err == nil {
		part := p[n:min(n+stride, len(p))]
		x.stall.set(writing, true)
		var wrote int
		if wrote, err = x.sock.Write(part); wrote < len(part) && err == nil {
			err = io.ErrShortWrite
		}
		x.stall.set(writing, false)
		n += wrote
	}
	u.wrote(int64(n), err, last)
	return n, err
}

// fileUpload lets a file reach the connection's ReadFrom, which can use sendfile.
type fileUpload struct {
	*upload
	sink io.ReaderFrom
}

func (f fileUpload) ReadFrom(file io.Reader) (int64, error) {
	n, err := f.sink.ReadFrom(file)
	if _, ofFile := errors.AsType[*fs.PathError](err); !ofFile {
		f.wrote(n, err, n == f.x.req.ContentLength)
	}
	return n, err
}

func (u *upload) wrote(n int64, err error, last bool) {
	if u.began, u.writeErr = u.began || n > 0, err; last && err == nil {
		u.markSent()
	}
}

func (u *upload) markSent() {
	if !u.sent.Swap(true) {
		u.x.stall.set(uploading, false)
		u.x.awaitHead()
	}
}

// end acts on the result of Send. Once the last byte is written the server has a
// whole request, and the body's Read or Close can no longer spoil the response.
func (u *upload) end(err error) {
	_, panicked := errors.AsType[*task.Panic](err)
	switch {
	case err == nil:
		u.markSent()
	case u.writeErr != nil:
		u.x.stall.set(uploading, false)
		u.x.writeFailed(httperr.ConnError{Err: u.writeErr, Midway: u.began})
	case !u.sent.Load():
		u.x.call.Abort(call.Failed, err)
	case errors.Is(err, httperr.ErrLength) || panicked:
		u.x.call.AbortUnlessHeaded(call.Failed, err)
	}
}

// writeFailed lets a response outrank the write's error: a server that refuses an
// upload often says why, and then hangs up.
func (x *Exchange) writeFailed(failure httperr.ConnError) {
	switch {
	case failure.HungUp() && x.sock.IsTCP():
		x.awaitHead() // the kernel ends the read, after any response that it holds
	case failure.HungUp():
		x.call.AwaitHead(replyGrace, failure)
	case failure.Midway:
		x.abortOnceSilent(failure)
	default:
		x.call.Abort(call.ReasonFor(failure.Err), failure) // there is nothing to respond to
	}
}

// abortOnceSilent follows a failure that the peer knows nothing of, so that even a
// response which has begun may be waiting for the rest of the request.
func (x *Exchange) abortOnceSilent(failure httperr.ConnError) {
	passed := x.sock.Passed()
	x.call.Arm(call.WriteAlarm, replyGrace, func() {
		if x.call.Unread.Load() || x.sock.Passed() != passed {
			x.abortOnceSilent(failure)
		} else {
			x.call.Abort(call.ReasonFor(failure.Err), failure)
		}
	})
}

// requestEnded reports whether nothing more will be written. A response can
// overtake the return of the last write, so that one is waited for.
func (x *Exchange) requestEnded() bool {
	u := x.upload
	return u == nil || !u.task.Running() || x.out.Finishing() && x.awaitRequestSent()
}

// awaitRequestSent reports whether the request is written in full, or is within
// uploadGrace. In that time its body is also read to the end and closed.
func (x *Exchange) awaitRequestSent() bool {
	u := x.upload
	if u == nil {
		return x.whole
	}
	if !u.awaited && u.task.Running() {
		u.awaited = true
		task.Await(u.task.Done(), x.call.Interrupted(), uploadGrace)
	}
	return u.sent.Load()
}
