package main

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/silkpool/silkpool"
)

// errQueueTimeout means that the request waited too long. It never reached the
// Transport, so a silkpool.Receipt does not record it.
var errQueueTimeout = errors.New("admission: timed out waiting in the queue")

// queue is a RoundTripper that makes requests wait their turn, in order of
// arrival, for one of a fixed number of permits. It is safe for concurrent use.
//
// A body that is neither read to its end nor closed keeps its permit forever.
type queue struct {
	transport *silkpool.Transport
	permits   *semaphore.Weighted
	maxWait   time.Duration
}

// newQueue makes its own Transport, with a slot for every permit. A request that
// holds a permit is then never refused, whichever origin it is for.
func newQueue(permits int, maxWait time.Duration) *queue {
	return &queue{
		transport: silkpool.New(silkpool.Config{MaxTotal: permits, MaxPerOrigin: permits}),
		permits:   semaphore.NewWeighted(int64(permits)),
		maxWait:   maxWait,
	}
}

func (q *queue) RoundTrip(req *http.Request) (*http.Response, error) {
	if err := q.wait(req.Context()); err != nil {
		if req.Body != nil {
			req.Body.Close() // a RoundTripper must, even when it fails
		}
		return nil, err
	}
	release := sync.OnceFunc(func() { q.permits.Release(1) })
	bodyHasPermit := false
	defer func() { // deferred, since a trace hook or a request body may panic
		if !bodyHasPermit {
			release()
		}
	}()

	resp, err := q.transport.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	// Only an upgraded connection is writable. It has left the pool, and wrapping
	// it would hide its Write.
	if _, upgraded := resp.Body.(io.Writer); upgraded || resp.Body == http.NoBody {
		return resp, nil
	}
	resp.Body = &permitBody{resp.Body, release}
	bodyHasPermit = true
	return resp, nil
}

// wait takes a permit. maxWait limits only this wait, not the request.
func (q *queue) wait(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, q.maxWait, errQueueTimeout)
	defer cancel()
	if err := q.permits.Acquire(ctx, 1); err != nil {
		return context.Cause(ctx)
	}
	return nil
}

// CloseIdleConnections lets http.Client's method of that name reach the Transport.
func (q *queue) CloseIdleConnections() { q.transport.CloseIdleConnections() }

// permitBody releases the permit after the response body has ended. If it did so
// earlier, the next request could find the Transport's slot still taken.
type permitBody struct {
	body    io.ReadCloser
	release func()
}

func (b *permitBody) Read(p []byte) (int, error) {
	n, err := b.body.Read(p)
	if err != nil {
		b.release()
	}
	return n, err
}

func (b *permitBody) Close() error {
	defer b.release()
	return b.body.Close()
}
