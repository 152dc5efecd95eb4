package wait

import (
	"errors"
	"fmt"
)

// Async runs f on a goroutine, and returns the channel on which its error will arrive.
func Async(f func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- f() }()
	return result
}

// ErrExited means that the function called runtime.Goexit.
var ErrExited = errors.New("the goroutine exited")

// PanicError is the value of a panic, as text.
type PanicError string

func (p PanicError) Error() string { return "panic: " + string(p) }

// AsyncRecover is Async for an f that may panic or call runtime.Goexit. The result
// is then a PanicError or ErrExited.
func AsyncRecover(f func() error) <-chan error {
	result := make(chan error, 1)
	go func() {
		err := ErrExited
		defer func() {
			if value := recover(); value != nil {
				err = PanicError(fmt.Sprint(value))
			}
			result <- err
		}()
		err = f()
	}()
	return result
}
