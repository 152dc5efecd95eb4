//go:build !linux

package wiretest

import (
	"errors"
	"syscall"
)

// Silence needs Linux.
func Silence(syscall.Conn) error { return errors.ErrUnsupported }

// Resume needs Linux.
func Resume(syscall.Conn) error { return errors.ErrUnsupported }
