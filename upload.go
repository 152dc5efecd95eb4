package silkpool

import (
	"io"
	"time"

	"github.com/silkpool/silkpool/h1"
	"github.com/silkpool/silkpool/internal/scratch"
)

const (
	// uploadGrace is how long the end of a response waits for its upload.
	uploadGrace = 50 * time.Millisecond
	// cutLag is how long a cut upload has to notice before its body is closed
	// under it. Few bodies expect a Close during a Read, though all must allow it.
	cutLag = 5 * time.Millisecond
	// closeWait bounds a failed RoundTrip's wait for that Close, which can block.
	closeWait = 250 * time.Millisecond
)

// upload is the goroutine that sends a request which is large or streamed. A
// nil *upload stands for a request that RoundTrip wrote itself.
type upload struct {
	req     *h1.Request
	done    chan struct{} // closed once it has left the connection, with err set
	err     error
	cutDone chan struct{} // closed once the body was closed under it
}

func (x *exchange) startUpload() {
	u := &upload{req: &x.out, done: make(chan struct{}), cutDone: make(chan struct{})}
	buf, encoded := x.buf, x.encoded
	x.buf, x.encoded = nil, nil
	x.mu.Lock()
	x.upload, x.shared = u, true
	if x.ended {
		u.cut() // finish has been and gone
	}
	x.mu.Unlock()

	var w io.Writer = x
	if file, ok := x.slot.Resource.NetConn().(io.ReaderFrom); ok {
		w = fileWriter{x, file}
	}
	go func() {
		defer close(u.done)
		u.err = x.out.Send(w, encoded)
		scratch.Put(buf)
		x.afterWrite(u.err)
	}()
}

// requestEnded reports whether nothing more will be written. A response can
// overtake the return of the last write, so that one is waited for.
func (x *exchange) requestEnded() bool {
	return !x.upload.running() || x.out.Finishing() && closesWithin(x.upload.done, uploadGrace)
}

// awaitRequestSent reports whether the request is written in full, or is
// within uploadGrace.
func (x *exchange) awaitRequestSent() bool {
	if x.upload == nil {
		return x.writes.err == nil
	}
	return closesWithin(x.upload.done, uploadGrace) && x.upload.err == nil
}

func (u *upload) running() bool { return u != nil && !isClosed(u.done) }

// cut frees an uploader that is blocked in its body, without waiting for it.
func (u *upload) cut() {
	if !u.running() {
		return
	}
	go func() {
		defer close(u.cutDone)
		if !closesWithin(u.done, cutLag) {
			u.req.CloseBody()
		}
	}()
}

// awaitBodyClosed lets a failed RoundTrip return with the request's body closed.
// It cannot simply await the uploader: a Close need not unblock a Read.
func (u *upload) awaitBodyClosed() {
	timer := time.NewTimer(closeWait)
	defer timer.Stop()
	select {
	case <-u.done:
	case <-u.cutDone:
		closesWithin(u.done, cutLag)
	case <-timer.C:
	}
}
