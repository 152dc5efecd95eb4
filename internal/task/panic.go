package task

import (
	"errors"
	"fmt"
	"sync/atomic"
)

// ErrExited is the result of code that called runtime.Goexit.
var ErrExited = errors.New("silkpool: a callback ended its goroutine")

// Panic is the result of code that panicked.
type Panic struct {
	Value any

	// reported is set once the caller has had it, as a panic or as an error. The
	// caller may hand that error back, as a context's cause or from a request body.
	reported atomic.Bool
}

// Error leaves out the value, which may hold anything.
func (p *Panic) Error() string {
	return fmt.Sprintf("silkpool: a callback panicked with a %T", p.Value)
}

// ErrorType returns a fixed name for telemetry.
func (*Panic) ErrorType() string { return "panic" }

// Panicked reports whether err holds a panic that the caller has not had yet.
func Panicked(err error) bool {
	p, ok := errors.AsType[*Panic](err)
	return ok && !p.reported.Load()
}

// Repanic resumes such a panic on this goroutine. For any other error it does nothing.
func Repanic(err error) {
	if p, ok := errors.AsType[*Panic](err); ok && !p.reported.Swap(true) {
		panic(p.Value)
	}
}

// AsError returns err for the caller to have. A panic in it stays an error for good.
func AsError(err error) error {
	if p, ok := errors.AsType[*Panic](err); ok {
		p.reported.Store(true)
	}
	return err
}

// Try calls f and then finish, however f ends: with its error, a *Panic or
// ErrExited. After ErrExited, Try does not return. A panic in finish is not caught.
func Try(f func() error, finish func(error)) {
	err := ErrExited
	defer func() {
		if value := recover(); value != nil {
			err = &Panic{Value: value}
		}
		finish(err)
	}()
	err = f()
}

// IgnorePanic calls the caller's code where nobody could recover its panic.
func IgnorePanic(callback func()) {
	defer func() { _ = recover() }()
	callback()
}
