package h1

import (
	"bytes"
	"io"
	"net/http"
	"reflect"
	"strings"
	"time"
)

// probeWait is how long a body may take to show that it is empty.
const probeWait = 200 * time.Millisecond

// io.NopCloser returns one of two types that cannot be named.
var (
	nopCloser         = reflect.TypeOf(io.NopCloser(nil))
	nopCloserWriterTo = reflect.TypeOf(io.NopCloser(new(bytes.Reader)))
)

// unwrap sees through io.NopCloser, which hides that a body is in memory or a file.
func unwrap(body io.ReadCloser) io.Reader {
	if t := reflect.TypeOf(body); t == nopCloser || t == nopCloserWriterTo {
		if inner, ok := reflect.TypeAssert[io.Reader](reflect.ValueOf(body).Field(0)); ok {
			return inner
		}
	}
	return body
}

// inMemory returns the size of a body whose reads can neither block nor fail.
func inMemory(body io.Reader) (size int64, ok bool) {
	switch b := body.(type) {
	case *bytes.Reader:
		return int64(b.Len()), true
	case *bytes.Buffer:
		return int64(b.Len()), true
	case *strings.Reader:
		return int64(b.Len()), true
	}
	return 0, false
}

func rarelyHasBody(method string) bool {
	switch method {
	case http.MethodGet, http.MethodHead, http.MethodDelete, http.MethodOptions, "PROPFIND", "SEARCH":
		return true
	}
	return false
}

// Probe looks whether a body of unknown length is empty, where the method
// rarely has one: many servers refuse a chunked GET. It blocks for at most
// 200 ms or until the request's context ends, and only on its first call.
func (r *Request) Probe() {
	if !r.mayBeEmpty {
		return
	}
	r.mayBeEmpty = false
	probe := &probedBody{rest: r.body, done: make(chan struct{})}
	go probe.readAhead()
	r.body = probe
	timer := time.NewTimer(probeWait)
	defer timer.Stop()
	select {
	case <-probe.done:
		if len(probe.ahead) == 0 && probe.err == io.EOF {
			r.body, r.length, r.chunked = nil, 0, false
		}
	case <-timer.C:
	case <-r.req.Context().Done():
	}
}

// probedBody gives back what the probe read, and then the rest.
type probedBody struct {
	rest  io.Reader
	done  chan struct{} // closed once ahead and err are set
	ahead []byte
	err   error
}

func (b *probedBody) readAhead() {
	defer close(b.done)
	one := make([]byte, 1)
	n, err := b.rest.Read(one)
	b.ahead, b.err = one[:n], err
}

func (b *probedBody) Read(p []byte) (int, error) {
	<-b.done
	if n := copy(p, b.ahead); n > 0 {
		b.ahead = nil
		return n, nil
	}
	if b.err != nil {
		return 0, b.err
	}
	return b.rest.Read(p)
}

// CloseBody closes the request's body unless that has been done, and ends any
// wait for 100 Continue.
func (r *Request) CloseBody() error {
	if r.closer == nil {
		return nil
	}
	_, err := r.closeOnce()
	return err
}

func (r *Request) closeOnce() (wasOpen bool, err error) {
	if r.bodyShut.Swap(true) {
		return false, nil
	}
	r.answer(false) // before a Close that may block
	return true, r.closer.Close()
}
