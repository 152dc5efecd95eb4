// Package fakeio has the readers, writers and closers that tests use as bodies.
package fakeio

import (
	"io"
	"sync/atomic"
)

// ReaderFunc is an io.Reader that calls itself.
type ReaderFunc func([]byte) (int, error)

func (f ReaderFunc) Read(p []byte) (int, error) { return f(p) }

// WriterFunc is an io.Writer that calls itself.
type WriterFunc func([]byte) (int, error)

func (f WriterFunc) Write(p []byte) (int, error) { return f(p) }

// CloserFunc is an io.Closer that calls itself.
type CloserFunc func() error

func (f CloserFunc) Close() error { return f() }

// ReadCloser returns a body that reads from r and closes c.
func ReadCloser(r io.Reader, c io.Closer) io.ReadCloser {
	return struct {
		io.Reader
		io.Closer
	}{r, c}
}

// Zeros is an endless reader of zero bytes.
type Zeros struct{}

func (Zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

// CountedBody is a body that counts the calls of its Close.
type CountedBody struct {
	io.Reader
	Closes  atomic.Int64
	OnClose func() // optional
}

// Close also closes the Reader, if that is an io.Closer.
func (b *CountedBody) Close() error {
	b.Closes.Add(1)
	if b.OnClose != nil {
		b.OnClose()
	}
	if closer, ok := b.Reader.(io.Closer); ok {
		return closer.Close()
	}
	return nil
}
