// Package aside runs the caller's code on a goroutine of its own, so that code
// which blocks can be left behind, and code which panics or calls runtime.Goexit
// takes nothing of ours with it.
package aside

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"
)

// ErrExited is the result of code that called runtime.Goexit.
var ErrExited = errors.New("silkpool: a callback ended its goroutine")

// Panic is the result of code that panicked.
type Panic struct{ Value any }

// Error leaves out the value, which may hold anything.
func (p *Panic) Error() string {
	return fmt.Sprintf("silkpool: a callback panicked with a %T", p.Value)
}

// ErrorType returns a fixed name for telemetry.
func (*Panic) ErrorType() string { return "panic" }

// Raise resumes the panic behind err, if there is one, on this goroutine.
func Raise(err error) {
	if p, ok := errors.AsType[*Panic](err); ok {
		panic(p.Value)
	}
}

// Contain is deferred by a goroutine that has no caller to raise a panic in.
func Contain() { _ = recover() }

// Try calls f and then finish, however f ends: with its error, a *Panic or
// ErrExited. After ErrExited, Try does not return.
func Try(f func() error, finish func(error)) {
	err := ErrExited
	defer func() {
		if value := recover(); value != nil {
			err = &Panic{value}
		}
		finish(err)
	}()
	err = f()
}

// Task is a function that runs aside.
type Task struct {
	done     chan struct{}
	finished atomic.Bool
	err      error
}

// Go starts f.
func Go(f func() error) *Task {
	t := &Task{done: make(chan struct{})}
	go Try(f, func(err error) {
		t.err = err
		t.finished.Store(true)
		close(t.done)
	})
	return t
}

// Enter is Go, but returns only once f is about to run. A limit on the wait for
// f then measures f, and not the scheduler.
func Enter(f func() error) *Task {
	entered := make(chan struct{})
	t := Go(func() error {
		close(entered)
		return f()
	})
	<-entered
	return t
}

// Done is closed when the function has ended.
func (t *Task) Done() <-chan struct{} { return t.done }

// Running touches no channel, so it may be asked of a task from another
// testing/synctest bubble. A nil Task is not running.
func (t *Task) Running() bool { return t != nil && !t.finished.Load() }

// Err returns the result, or nil while the function is running.
func (t *Task) Err() error {
	if !t.finished.Load() {
		return nil
	}
	return t.err
}

// Await reports whether done is closed within limit, and before giveUp is. It
// waits in two halves: a pause of the whole process uses up only one, and leaves
// the other for the goroutine that is awaited.
func Await(done, giveUp <-chan struct{}, limit time.Duration) bool {
	for half := 0; half < 2 && !IsClosed(done); half++ {
		select {
		case <-done:
		case <-giveUp:
		case <-time.After(limit / 2):
		}
	}
	return IsClosed(done)
}

// IsClosed reports whether ch is closed.
func IsClosed(ch <-chan struct{}) bool {
	select {
	case <-ch:
		return true
	default:
		return false
	}
}

// Now is a channel that is always closed.
var Now = func() <-chan struct{} {
	ch := make(chan struct{})
	close(ch)
	return ch
}()
