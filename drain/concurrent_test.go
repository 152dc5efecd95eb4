package drain_test

import (
	"io"
	"net/http"
	"strconv"
	"sync"
	"testing"

	"github.com/silkpool/silkpool"
	"github.com/silkpool/silkpool/drain"
	"github.com/silkpool/silkpool/internal/test/wait"
	"github.com/silkpool/silkpool/internal/test/wiretest"
)

func TestConcurrentDrainsAndReadsKeepTheirOwnCounts(t *testing.T) {
	const callers, rounds = 8, 30
	server := wiretest.Serve(t, func(c *wiretest.Conn) {
		for req := c.Request(); req != nil; req = c.Request() {
			size, _ := strconv.Atoi(req.URL.RawQuery)
			c.Send(sized("", "", filler(size)).whole().first)
		}
	})
	transport := silkpool.New(silkpool.Config{MaxPerOrigin: callers})
	defer transport.Close()
	client := &http.Client{Transport: transport, Timeout: longTimeout}

	var wg sync.WaitGroup
	for caller := range int64(callers) {
		size := 40_000 + caller // too long to be copied out
		wg.Go(func() {
			for round := range rounds {
				resp, err := client.Get(server.URL + "?" + strconv.FormatInt(size, 10))
				if err != nil {
					t.Error(err)
					return
				}
				useBody(t, resp, size, round)
			}
		})
	}
	wait.Group(t, &wg)
	stats := transport.Stats()
	if lost := uint64(callers * rounds / 3); stats.Closed["drain_cap"] != lost || stats.Opened != lost+uint64(stats.Counts.Idle) {
		t.Errorf("want %d connections lost to the cap and all others kept, got %+v", lost, stats)
	}
}

// useBody drains on the cap, drains over it or reads, by turns.
func useBody(t *testing.T, resp *http.Response, size int64, turn int) {
	defer resp.Body.Close()
	switch turn % 3 {
	case 0:
		if got, err := drain.Response(wait.Context(t, longTimeout), resp, size); got != (drain.Result{WireBytes: size, Reusable: true}) || err != nil {
			t.Errorf("drain of %d bytes = %+v, %v", size, got, err)
		}
	case 1:
		if got, err := drain.Response(wait.Context(t, longTimeout), resp, size-1); got != (drain.Result{}) || err != drain.ErrCapReached {
			t.Errorf("drain over the cap = %+v, %v", got, err)
		}
	case 2:
		if body, err := io.ReadAll(resp.Body); string(body) != filler(int(size)) || err != nil {
			t.Errorf("read %d of %d bytes, %v", len(body), size, err)
		}
	}
}

func TestCloseInterruptsADrain(t *testing.T) {
	r := newRig(t, silkpool.Config{})
	resp := r.get(sized("", "lead", "x").stalled())
	body := resp.Body
	var closing sync.WaitGroup
	resp.Body = onRead(func() { closing.Go(func() { body.Close() }) })(body)
	ctx := wait.Context(t, longTimeout)
	if got, err := drain.Response(ctx, resp, 0); err == nil || ctx.Err() != nil || got.Reusable {
		t.Errorf("drain = %+v, %v", got, err)
	}
	wait.Group(t, &closing)
	r.wantReuse(false)
}

func TestTwoDrainsOfOneBodyBothReturn(t *testing.T) {
	r := newRig(t, silkpool.Config{})
	resp := r.get(sized("", "", filler(40_000)))
	overtaker := *resp
	resp.Body = onRead(sync.OnceFunc(func() {
		if got, err := drain.Response(wait.Context(t, longTimeout), &overtaker, 0); !got.Reusable || err != nil {
			t.Errorf("the overtaking drain = %+v, %v", got, err)
		}
	}))(resp.Body)
	if got, err := drain.Response(wait.Context(t, longTimeout), resp, 0); !got.Reusable {
		t.Errorf("the overtaken drain = %+v, %v", got, err)
	}
	r.wantReuse(true)
}
