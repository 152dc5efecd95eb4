package call

import (
	"io"
	"net/http"
	"time"

	"github.com/silkpool/silkpool/internal/nopcloser"
	"github.com/silkpool/silkpool/internal/task"
)

const (
	// cutLag is how long an upload has to notice the end of its call before its
	// body is closed under it. Few bodies expect a Close during a Read, though all
	// must allow it.
	cutLag = 4 * time.Millisecond
	// closeWait bounds a failed RoundTrip's wait for that Close, which can block.
	closeWait = 4 * time.Millisecond
)

// Sender writes a request, and closes its body at most once.
type Sender interface{ CloseBody() error }

// requestBody sees to it that a request's body is closed, however the call ends.
type requestBody struct {
	closer io.ReadCloser
	sender Sender     // nil until one has taken charge of the body
	upload *task.Task // nil if RoundTrip does the writing
}

// SetSender makes s the only one to close the request's body.
func (c *Call) SetSender(s Sender) { c.request.sender = s }

// Upload runs send, which closes the request's body, on a goroutine of its own.
func (c *Call) Upload(send func() error) *task.Task {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.request.upload, c.shared = task.Go(send), true
	return c.request.upload
}

// cut closes the body, which also frees an upload that is blocked in its Read,
// and reports whether that Close has returned. It cannot simply await the upload:
// a Close need not unblock a Read.
func (r *requestBody) cut() (finished bool) {
	switch {
	case r.upload != nil && task.Await(r.upload.Done(), nil, cutLag):
	case r.closer == nil || r.closer == http.NoBody:
	case nopcloser.Is(r.closer):
		r.close()
	default:
		closing := task.Start(r.close)
		finished = task.Await(closing.Done(), nil, closeWait)
		task.Repanic(closing.Err())
		return finished
	}
	return true
}

func (r *requestBody) cutLater() {
	if r.upload.Running() {
		go func() {
			defer task.Contain()
			r.cut()
		}()
	}
}

func (r *requestBody) close() error {
	if r.sender != nil {
		return r.sender.CloseBody()
	}
	return r.closer.Close()
}
