//go:build linux

package idlerace_test

import (
	"context"
	"errors"
	"net"
	"net/http"
	"testing"

	"github.com/silkpool/silkpool"
	"github.com/silkpool/silkpool/internal/test/slowwire"
)

func TestACloseThatCrossesTheRequestIsProved(t *testing.T) {
	t.Parallel()
	inEverySetting(t, func(t *testing.T, in setting) {
		expectProved(t, scenario{setting: in, server: closesFirst})
	})
}

func TestACrossingCloseIsProvedWithoutCloseNotify(t *testing.T) {
	t.Parallel()
	inEverySetting(t, func(t *testing.T, in setting) {
		expectProved(t, scenario{setting: in, server: server{crossing: []step{hangUpRudely}, closes: true}})
	})
}

func TestACrossingCloseIsProvedWhileTheBodyAwaitsContinue(t *testing.T) {
	t.Parallel()
	inEveryProtocol(t, func(t *testing.T, in setting) {
		expectProved(t, scenario{setting: in, server: closesFirst, request: expectContinue})
	})
}

func expectContinue(req *http.Request) { req.Header.Set("Expect", "100-continue") }

func TestACrossingCloseIsProvedOnADialersOwnTCPConn(t *testing.T) {
	t.Parallel()
	inEveryProtocol(t, func(t *testing.T, in setting) {
		expectProved(t, scenario{setting: in, server: closesFirst, config: func(c *silkpool.Config, _ *slowwire.Link) {
			c.DialContext = new(net.Dialer).DialContext
		}})
	})
}

func TestTheProofLeavesTheErrorAsItIs(t *testing.T) {
	t.Parallel()
	inEverySetting(t, func(t *testing.T, in setting) {
		o := scenario{setting: in, server: closesFirst}.run(t)
		if o.err == nil || errors.Is(o.err, context.DeadlineExceeded) || errors.Is(o.err, silkpool.ErrReusedConnClosed) != in.reused {
			t.Errorf("%v; want a failure, which is ErrReusedConnClosed only on a reused connection", o)
		}
	})
}
