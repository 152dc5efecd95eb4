package e2e

import (
	"context"
	"errors"
	"net/http"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/silkpool/silkpool"
)

func TestEveryRecipeForOperationsIsTestedCode(t *testing.T) {
	page, pageErr := os.ReadFile("../../../docs/operations.md")
	source, sourceErr := os.ReadFile("recipes_test.go")
	example, exampleErr := os.ReadFile("../../../examples/reload/reload.go")
	blocks := regexp.MustCompile("(?ms)^```go\r?\n(.*?)^```").FindAllStringSubmatch(string(page), -1)
	if err := errors.Join(pageErr, sourceErr, exampleErr); err != nil || len(blocks) == 0 {
		t.Fatalf("%d blocks, %v", len(blocks), err)
	}
	for _, block := range blocks {
		if !strings.Contains(string(source), block[1]) && !strings.Contains(string(example), block[1]) {
			t.Errorf("this block is not run:\n%s", block[1])
		}
	}
}

func stop(ctx context.Context, server *http.Server, workers *sync.WaitGroup, transport *silkpool.Transport) error {
	err := server.Shutdown(ctx)
	finished := make(chan struct{})
	go func() {
		workers.Wait()
		close(finished)
	}()
	select {
	case <-finished:
	case <-ctx.Done(): // Shutdown aborts the requests of stuck workers
	}
	return errors.Join(err, transport.Shutdown(ctx))
}

func TestStopLetsWorkersFinishAndAbortsOneThatIsStuck(t *testing.T) {
	for path, want := range map[string]error{"/": nil, "/stall": silkpool.ErrAborted} {
		synctest.Test(t, func(t *testing.T) {
			tr, began := newTransport(t, silkpool.Config{DialContext: pipeTo(scriptedByPath)}), time.Now()
			var workers sync.WaitGroup
			workers.Go(func() {
				time.Sleep(time.Second)
				if _, err := get(t, tr, origin+path); err != want {
					t.Errorf("the worker got %v, want %v", err, want)
				}
			})
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			err := stop(ctx, new(http.Server), &workers, tr)
			if (err == nil) != (want == nil) || time.Since(began) > time.Minute {
				t.Errorf("stop = %v after %v", err, time.Since(began))
			}
			workers.Wait()
		})
	}
}
