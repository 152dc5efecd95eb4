// Package httperr rebuilds errors that net/http keeps private. Programs match
// them by text and by method, so both are net/http's.
package httperr

import (
	"context"
	"errors"
	"fmt"
	"io"
	"syscall"
)

var (
	ErrCanceled           = errors.New("net/http: request canceled")
	ErrCanceledConnecting = errors.New("net/http: request canceled while waiting for connection")
	ErrReadOnClosedBody   = errors.New("http: read on closed response body")

	ErrHeaderTimeout    error = headerTimeout{}
	ErrHandshakeTimeout error = handshakeTimeout{}
)

// Expired gives an error the methods of a passed deadline. url.Error asks only
// the outermost error for them, so wrapping would not do.
type Expired struct{}

func (Expired) Timeout() bool        { return true }
func (Expired) Temporary() bool      { return true }
func (Expired) Is(target error) bool { return target == context.DeadlineExceeded }

type headerTimeout struct{ Expired }

func (headerTimeout) Error() string { return "net/http: timeout awaiting response headers" }

type handshakeTimeout struct{}

func (handshakeTimeout) Error() string   { return "net/http: TLS handshake timeout" }
func (handshakeTimeout) Timeout() bool   { return true }
func (handshakeTimeout) Temporary() bool { return true }

// Broken wraps a failure that came after part of a message had passed.
func Broken(err error) error {
	return fmt.Errorf("net/http: HTTP/1.x transport connection broken: %w", err)
}

var hangups = []error{
	io.EOF, io.ErrUnexpectedEOF, io.ErrClosedPipe,
	syscall.ECONNRESET, syscall.ECONNABORTED, syscall.EPIPE,
	syscall.Errno(10053), syscall.Errno(10054), // Windows: WSAECONNABORTED, WSAECONNRESET
}

// IsHangup reports whether err means that the peer closed or reset the connection.
func IsHangup(err error) bool {
	for _, hangup := range hangups {
		if errors.Is(err, hangup) {
			return true
		}
	}
	return false
}
