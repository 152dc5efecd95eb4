package compat_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync/atomic"
	"testing/iotest"
)

// edit changes a request before it is sent.
type edit func(*http.Request)

// field sets a header under exactly this key.
func field(name string, values ...string) edit {
	return func(r *http.Request) { r.Header[name] = values }
}

func trailer(name string, values ...string) edit {
	return func(r *http.Request) { r.Trailer = http.Header{name: values} }
}

func length(n int64) edit          { return func(r *http.Request) { r.ContentLength = n } }
func coding(name string) edit      { return func(r *http.Request) { r.TransferEncoding = []string{name} } }
func urlHost(host string) edit     { return func(r *http.Request) { r.URL.Host, r.Host = host, "" } }
func hostField(host string) edit   { return func(r *http.Request) { r.Host = host } }
func path(text string) edit        { return func(r *http.Request) { r.URL.Path = text } }
func query(text string) edit       { return func(r *http.Request) { r.URL.RawQuery = text } }
func opaque(text string) edit      { return func(r *http.Request) { r.URL.Opaque = text } }
func scheme(name string) edit      { return func(r *http.Request) { r.URL.Scheme = name } }
func method(name string) edit      { return func(r *http.Request) { r.Method = name } }
func under(c context.Context) edit { return func(r *http.Request) { *r = *r.WithContext(c) } }
func closing(r *http.Request)      { r.Close = true }

func hooks(trace *httptrace.ClientTrace) edit {
	return func(r *http.Request) { under(httptrace.WithClientTrace(r.Context(), trace))(r) }
}

// source makes a request's body.
type source func(*session) io.Reader

func inMemory(text string) source { return func(*session) io.Reader { return strings.NewReader(text) } }
func noBody(*session) io.Reader   { return http.NoBody }

// stream gives each part in a Read of its own.
func stream(parts ...string) source {
	return func(s *session) io.Reader {
		var readers []io.Reader
		for _, part := range parts {
			readers = append(readers, strings.NewReader(part))
		}
		return s.counted(io.MultiReader(readers...))
	}
}

func failsAfter(text string) source {
	return func(s *session) io.Reader {
		return s.counted(io.MultiReader(strings.NewReader(text), iotest.ErrReader(errMine)))
	}
}

type readFunc func([]byte) (int, error)

func (f readFunc) Read(p []byte) (int, error) { return f(p) }

func endless(s *session) io.Reader {
	return s.counted(readFunc(func(p []byte) (int, error) {
		clear(p)
		return len(p), nil
	}))
}

// countedBody is a request body whose closes go into the transcript.
type countedBody struct {
	io.Reader
	closeErr error
	closes   atomic.Int32
	closed   chan struct{}
}

func (s *session) counted(r io.Reader) *countedBody {
	b := &countedBody{Reader: r, closed: make(chan struct{})}
	s.bodies = append(s.bodies, b)
	return b
}

func (b *countedBody) Close() error {
	if b.closes.Add(1) == 1 {
		close(b.closed)
	}
	return b.closeErr
}

// once sends one request. body may be nil.
func once(method string, body source, edits ...edit) func(*session) {
	return func(s *session) {
		var r io.Reader
		if body != nil {
			r = body(s)
		}
		s.fetch(s.request(method, r, edits...))
	}
}

// twice sends a request on a new connection, and again on whichever it then gets.
func twice(method string, body source, edits ...edit) func(*session) {
	return inTurn(once(method, body, edits...), once(method, body, edits...))
}

func inTurn(acts ...func(*session)) func(*session) {
	return func(s *session) {
		for _, act := range acts {
			act(s)
		}
	}
}

var plainGet = once("GET", nil)
