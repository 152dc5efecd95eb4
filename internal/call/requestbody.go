package call

import (
	"io"
	"net/http"
	"time"

	"github.com/silkpool/silkpool/internal/nopcloser"
	"github.com/silkpool/silkpool/internal/task"
)

// bodyWait is how long a failed request waits for its body's Read to return, and
// then for its Close. Few bodies expect a Close during a Read, though all must allow it.
const bodyWait = 4 * time.Millisecond

// Sender writes a request, and closes its body at most once.
type Sender interface{ CloseBody() error }

// requestBody sees to it that a request's body is closed, however the call ends.
type requestBody struct {
	body   io.ReadCloser
	sender Sender     // nil until one has taken charge of the body
	upload *task.Task // nil if RoundTrip does the writing
}

// SetSender makes s the only one to close the request's body.
func (c *Call) SetSender(s Sender) { c.request.sender = s }

// Upload runs send, which closes the request's body, on a goroutine of its own.
// It passes the result to then.
func (c *Call) Upload(send func() error, then func(error)) *task.Task {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.request.upload = task.GoThen(share(c, send), then)
	return c.request.upload
}

// closeRequestBody also frees an upload that is blocked in the body's Read. It
// cannot simply wait for the upload: a Close need not unblock a Read.
func (c *Call) closeRequestBody() error {
	r := &c.request
	switch {
	case r.upload != nil && task.Await(r.upload.Done(), nil, bodyWait):
		return nil
	case r.body == nil || r.body == http.NoBody:
		return nil
	case nopcloser.Is(r.body):
		return r.close()
	}
	closing := task.Start(c.Share().request.close)
	if task.Await(closing.Done(), nil, bodyWait) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.unshare()
	}
	return closing.Err()
}

// goCloseRequestBody ends an upload that has outlived both RoundTrip and the call. c.mu is held.
func (c *Call) goCloseRequestBody() {
	if c.request.upload.Running() {
		go share(c, c).closeRequestBody()
	}
}

func (r *requestBody) close() error {
	if r.sender != nil {
		return r.sender.CloseBody()
	}
	return r.body.Close()
}
