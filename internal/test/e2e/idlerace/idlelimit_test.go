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
	// idleAtClose is long enough to be noted: 50 ms is the least.
	idleAtClose = 100 * time.Millisecond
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

func TestOneCloseLeavesTheIdleLimitAloneWhetherProvedOrNot(t *testing.T) {
	t.Parallel()
	for name, server := range map[string]server{"crossing close": closesFirst, "unproved": readers["reads all, resets"]} {
		parallel(t, name, func(t *testing.T) {
			inEveryProtocol(t, func(t *testing.T, in setting) {
				s := scenario{setting: in, server: server, idle: idleAtClose}.start(t)
				if _, err := s.send(t.Context()); !errors.Is(err, silkpool.ErrReusedConnClosed) {
					t.Fatalf("got %v, want ErrReusedConnClosed", err)
				}
				if limit := s.limitInForce(); limit != defaultIdleLimit {
					t.Errorf("the limit is %v", limit)
				}
			})
		})
	}
}
