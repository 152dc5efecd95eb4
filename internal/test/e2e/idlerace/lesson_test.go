//go:build linux

package idlerace_test

import (
	"errors"
	"testing"
	"time"

	"github.com/silkpool/silkpool"
)

const (
	defaultIdleLimit = 30 * time.Second
	// idleAtClose is long enough to teach: 250 ms is the least.
	idleAtClose = 400 * time.Millisecond
)

// limitInForce makes a request, so that the origin holds a slot and shows in Stats.
func (s *fixture) limitInForce() time.Duration {
	s.t.Helper()
	s.link.Lose(nil)
	_, err := s.post(s.t.Context(), s.url, nil)
	check(s.t, err)
	origins := s.transport.Stats().Origins
	if len(origins) != 1 {
		s.t.Fatalf("Stats shows %d origins, want 1", len(origins))
	}
	return origins[0].IdleConnTimeout
}

func TestAClosedIdleConnectionTeachesItsLimit(t *testing.T) {
	t.Parallel()
	for name, server := range map[string]server{"crossing close": closesFirst, "unproved": readers["reads all, resets"]} {
		parallel(t, name, func(t *testing.T) {
			inEveryProtocol(t, func(t *testing.T, in setting) {
				start := time.Now()
				s := scenario{setting: in, server: server, idle: idleAtClose}.start(t)
				if _, err := s.send(t.Context()); !errors.Is(err, silkpool.ErrReusedConnClosed) {
					t.Fatalf("got %v, want ErrReusedConnClosed", err)
				}
				longestIdle := time.Since(start)
				limit := s.limitInForce()
				if limit < idleAtClose*3/4 || limit > longestIdle*3/4 {
					t.Fatalf("the limit is %v, want three quarters of an idle time from %v to %v", limit, idleAtClose, longestIdle)
				}

				time.Sleep(limit)
				ctx, receipt := silkpool.WithReceipt(t.Context())
				if _, err := s.post(ctx, s.url, nil); err != nil || receipt.Reused() {
					t.Errorf("error %v, Reused %t; want a new connection once the limit has passed", err, receipt.Reused())
				}
			})
		})
	}
}

func TestOtherFailuresTeachNothing(t *testing.T) {
	t.Parallel()
	reused := setting{plain, small, true}
	for name, sc := range map[string]scenario{
		"idle for a moment": {setting: reused, server: closesFirst},
		"a new connection":  {setting: setting{plain, small, false}, server: closesFirst},
		"a broken response": {setting: reused, idle: idleAtClose, server: server{then: []step{readAll, send("HTTP/1.1 2")}}},
	} {
		parallel(t, name, func(t *testing.T) {
			eventually(t, "the default limit after a failure", func() bool {
				s := sc.start(t)
				return s.run(t.Context()).err != nil && s.limitInForce() == defaultIdleLimit
			})
		})
	}
}
