// Package task runs the caller's code on a goroutine of its own. If that code
// blocks, silkpool can stop waiting for it. If it panics or calls runtime.Goexit,
// the result is an error.
package task

import (
	"sync/atomic"
	"time"
)

// The usual limits for Await. Each is for something that should end at once, but
// that the caller's code or the peer can hold up.
const (
	// ShortWait is for a wait on the path of a request.
	ShortWait = 16 * time.Millisecond
	// LongWait is for a function that is closing things down, or where giving up
	// too early would cost a healthy connection.
	LongWait = 100 * time.Millisecond
)

// Task is a function that runs on its own goroutine.
type Task struct {
	done     chan struct{}
	finished atomic.Bool
	err      error
}

// Go starts f.
func Go(f func() error) *Task { return GoThen(f, func(error) {}) }

// GoThen is Go, and passes the result to then before the task counts as done.
// Our own code belongs in then, where a panic is not caught.
func GoThen(f func() error, then func(error)) *Task {
	t := &Task{done: make(chan struct{})}
	go Try(f, func(err error) {
		defer t.finish(err)
		then(err)
	})
	return t
}

func (t *Task) finish(err error) {
	t.err = err
	t.finished.Store(true)
	close(t.done)
}

// Start is Go, but returns only once f is about to run. A limit on the wait for
// f then measures f, and not the scheduler.
func Start(f func() error) *Task {
	started := make(chan struct{})
	t := Go(func() error {
		close(started)
		return f()
	})
	<-started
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
	half := limit / 2
	if half <= 0 {
		// In a testing/synctest bubble, a timer that is due at once can crash Go 1.26's race detector.
		return IsClosed(done)
	}
	for i := 0; i < 2 && !IsClosed(done); i++ {
		select {
		case <-done:
		case <-giveUp:
		case <-time.After(half):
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

// ClosedChan is a channel that is always closed.
var ClosedChan = func() <-chan struct{} {
	ch := make(chan struct{})
	close(ch)
	return ch
}()
