// Package wait gives each wait of a test a limit, so that the test fails and does not hang.
//
// A testing/synctest bubble needs none of these limits. There, a hang fails as a deadlock.
package wait

import (
	"context"
	"runtime"
	"sync"
	"testing"
	"time"
)

// Limit is far longer than anything takes in a test that passes, even on a busy machine.
const Limit = 30 * time.Second

// Receive returns the next value from ch, or ends the test if none comes within Limit.
func Receive[T any](t testing.TB, ch <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-ch:
	case <-time.After(Limit):
		t.Fatal("gave up waiting to receive")
	}
	return value
}

// Send sends value on ch, or ends the test if nothing takes it within Limit.
func Send[T any](t testing.TB, ch chan<- T, value T) {
	t.Helper()
	select {
	case ch <- value:
	case <-time.After(Limit):
		t.Fatal("gave up waiting to send")
	}
}

// Group waits for group, or ends the test if it is not done within Limit.
func Group(t testing.TB, group *sync.WaitGroup) {
	t.Helper()
	done := make(chan struct{})
	go func() {
		group.Wait()
		close(done)
	}()
	Receive(t, done)
}

// Until calls done until it returns true, or ends the test after Limit. It is for
// changes that give no event, such as the work of the garbage collector.
func Until(t testing.TB, what string, done func() bool) {
	t.Helper()
	deadline := time.Now().Add(Limit)
	for !done() {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
		runtime.Gosched()
	}
}

// UntilCollected is Until with a garbage collection before each call of done.
func UntilCollected(t testing.TB, what string, done func() bool) {
	t.Helper()
	Until(t, what, func() bool {
		runtime.GC()
		return done()
	})
}

// Context returns a context that ends after limit, or with the test.
func Context(t testing.TB, limit time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	t.Cleanup(cancel)
	return ctx
}
