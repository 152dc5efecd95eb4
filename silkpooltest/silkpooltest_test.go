package silkpooltest_test

import (
	"errors"
	"io"
	"net"
	"net/http"
	"testing"

	"github.com/silkpool/silkpool"
	"github.com/silkpool/silkpool/internal/test/fakeio"
	"github.com/silkpool/silkpool/pool"
	"github.com/silkpool/silkpool/silkpooltest"
)

func TestEachFailureFillsInEveryReceiptAndClosesTheBody(t *testing.T) {
	type answers struct{ notSent, unprocessed, reused bool }
	for name, c := range map[string]struct {
		fail func(*http.Request) error
		is   error
		want answers
	}{
		"NotSent":     {silkpooltest.NotSent, silkpool.ErrPoolFull, answers{true, true, false}},
		"Unprocessed": {silkpooltest.Unprocessed, silkpool.ErrReusedConnClosed, answers{false, true, true}},
		"InDoubt":     {silkpooltest.InDoubt, silkpool.ErrReusedConnClosed, answers{false, false, true}},
	} {
		for _, redirect := range []*http.Response{nil, {}} {
			ctx, outer := silkpool.WithReceipt(t.Context())
			ctx, inner := silkpool.WithReceipt(ctx)
			body := new(fakeio.CountedBody)
			req, _ := http.NewRequestWithContext(ctx, "POST", "https://pay.test", body)
			req.Response = redirect
			want := c.want
			if redirect != nil {
				want.notSent, want.unprocessed = false, false
			}

			err := c.fail(req)
			_, isNetError := err.(net.Error)
			if !errors.Is(err, c.is) || errors.Is(err, io.EOF) != want.reused || !isNetError || body.Closes.Load() != 1 {
				t.Errorf("%s: %v, with the body closed %d times", name, err, body.Closes.Load())
			}
			for _, r := range []*silkpool.Receipt{inner, outer} {
				if got := (answers{r.NotSent(), r.Unprocessed(), r.Reused()}); got != want {
					t.Errorf("%s, redirected %t: got %+v, want %+v", name, redirect != nil, got, want)
				}
			}
		}
	}
}

func TestNotSentDescribesTheRequest(t *testing.T) {
	req, _ := http.NewRequestWithContext(silkpool.WithPartition(t.Context(), "acme"), "GET", "https://user:secret@Pay.test/path", nil)
	req.Response = new(http.Response)
	got, ok := errors.AsType[*silkpool.PoolFullError](silkpooltest.NotSent(req))
	if !ok || got.Origin != "https://pay.test:443" || got.Partition != "acme" || !got.Redirected || got.Limit != pool.LimitPerOrigin {
		t.Errorf("got %#v", got)
	}
}
