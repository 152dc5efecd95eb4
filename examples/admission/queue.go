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

// errNoPlace means that this hop sent nothing. It never reached the Transport,
// so a silkpool.Receipt knows nothing of it.
var errNoPlace = errors.New("admission: no place came free in time")

// queue is a RoundTripper that makes requests wait their turn, in order of
// arrival, for one of a fixed number of places. It is safe for concurrent use.
//
// A body that is neither read to its end nor closed keeps its place for ever.
type queue struct {
	transport *silkpool.Transport
	places    *semaphore.Weighted
	maxWait   time.Duration
}

// newQueue makes its own Transport, with a slot for every place. A request that
// holds a place is then never refused, whichever origin it is for.
func newQueue(places int, maxWait time.Duration) *queue {
	return &queue{
		transport: silkpool.New(silkpool.Config{MaxTotal: places, MaxPerOrigin: places}),
		places:    semaphore.NewWeighted(int64(places)),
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
	giveBack := sync.OnceFunc(func() { q.places.Release(1) })
	bodyHasPlace := false
	defer func() { // deferred, since a trace hook or a request body may panic
		if !bodyHasPlace {
			giveBack()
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
	resp.Body = &placeBody{resp.Body, giveBack}
	bodyHasPlace = true
	return resp, nil
}

// wait takes a place. Its bound covers the wait alone, not the request after it.
func (q *queue) wait(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, q.maxWait, errNoPlace)
	defer cancel()
	if q.places.Acquire(ctx, 1) != nil {
		return context.Cause(ctx)
	}
	return nil
}

// CloseIdleConnections lets http.Client's method of that name reach the Transport.
func (q *queue) CloseIdleConnections() { q.transport.CloseIdleConnections() }

// placeBody gives the place back once the body beneath it has ended. Any sooner,
// and the next request could find the Transport's slot still taken.
type placeBody struct {
	body     io.ReadCloser
	giveBack func()
}

func (b *placeBody) Read(p []byte) (int, error) {
	n, err := b.body.Read(p)
	if err != nil {
		b.giveBack()
	}
	return n, err
}

func (b *placeBody) Close() error {
	defer b.giveBack()
	return b.body.Close()
}
