package silkpool

import (
	"io"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/silkpool/silkpool/internal/observe"
)

func init() {
	observe.Of = func(t http.RoundTripper) observe.Transport { return observed{t.(*Transport).ready()} }
}

// observed is the face that a Transport shows to package otelx.
type observed struct{ t *Transport }

func (o observed) RoundTrip(req *http.Request) (resp *http.Response, used observe.Conn, err error) {
	resp, err = o.t.roundTrip(req, &used)
	return resp, used, err
}

func (observed) PayloadBytes(r io.Reader) int64 {
	if b, ok := r.(*body); ok {
		return b.payload.Load()
	}
	return 0
}

func (o observed) Subscribe(observer observe.Observer) { o.t.observers.add(observer) }

func (o observed) Done() <-chan struct{} { return o.t.conns.Done() }

// observers is a list that is copied to be changed, so that requests read it
// without a lock.
type observers struct {
	mu      sync.Mutex
	current atomic.Pointer[[]observe.Observer]
}

func (o *observers) list() []observe.Observer {
	if list := o.current.Load(); list != nil {
		return *list
	}
	return nil
}

func (o *observers) add(observer observe.Observer) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.current.Store(new(append(slices.Clone(o.list()), observer)))
}
