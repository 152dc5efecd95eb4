package e2e

import (
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/silkpool/silkpool"
)

func learning(t *testing.T) *silkpool.Transport {
	return newTransport(t, silkpool.Config{DialContext: pipeTo(scriptedByPath)})
}

// teach has url close a connection under a request, after it has idled for so long.
func teach(t *testing.T, tr *silkpool.Transport, url string, idle time.Duration) {
	t.Helper()
	getOK(t, tr, url)
	time.Sleep(idle)
	if _, err := get(t, tr, url+"/hangup"); !errors.Is(err, silkpool.ErrReusedConnClosed) {
		t.Fatalf("error = %v", err)
	}
}

func wantIdleLimit(t *testing.T, tr *silkpool.Transport, url string, want time.Duration) {
	t.Helper()
	tr.CloseIdleConnections()
	getOK(t, tr, url)
	if got := tr.Stats().Origins[0].IdleConnTimeout; got != want {
		t.Errorf("the idle limit of %s is %v, want %v", url, got, want)
	}
}

func TestIdleLimitIsLearnedShortenedAndForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tr := learning(t)
		teach(t, tr, origin, 250*time.Millisecond-1)
		wantIdleLimit(t, tr, origin, 30*time.Second)
		teach(t, tr, origin, 8*time.Second)
		wantCounts(t, tr, 0, 0, 0)
		wantIdleLimit(t, tr, "http://other.test", 30*time.Second)
		wantIdleLimit(t, tr, origin, 6*time.Second)
		if time.Sleep(6 * time.Second); tr.Collect() != 1 {
			t.Error("a connection outlived the limit")
		}
		teach(t, tr, origin, 4*time.Second)
		time.Sleep(10*time.Minute - 1)
		wantIdleLimit(t, tr, origin, 3*time.Second)
		time.Sleep(time.Nanosecond)
		wantIdleLimit(t, tr, origin, 30*time.Second)
	})
}

func TestLessonReachesConnectionsThatAreIdleAlready(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tr := learning(t)
		getOK(t, tr, origin)
		time.Sleep(3 * time.Second)
		tr.Warm(silkpool.WithPartition(t.Context(), "other"), origin, 1)
		time.Sleep(time.Second)
		get(t, tr, origin+"/hangup")
		time.Sleep(2*time.Second - 1)
		early := tr.Collect()
		if time.Sleep(time.Nanosecond); early != 0 || tr.Collect() != 1 {
			t.Errorf("collected %d early, leaving %+v", early, tr.Counts())
		}
	})
}

func TestOnlyTheLatest1024LessonsAreKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tr := learning(t)
		url := func(i int) string { return fmt.Sprint("http://", i, ".test") }
		for i := range 1025 {
			teach(t, tr, url(i), 400*time.Millisecond)
		}
		wantIdleLimit(t, tr, url(0), 30*time.Second)
		wantIdleLimit(t, tr, url(1), 300*time.Millisecond)
	})
}
