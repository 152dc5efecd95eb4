package sdk

import (
	"errors"
	"net/http"
	"testing"

	"github.com/silkpool/silkpool"
)

// noRedirects is for strict use: following a 307 or 308 sends the request again.
// With http.ErrUseLastResponse instead, stripe-go can take a redirect for a success.
func noRedirects(*http.Request, []*http.Request) error { return errors.New("redirect not followed") }

func TestCallsShareOneConnectionAndLeaveNoneInUse(t *testing.T) {
	forEachSDK(t, func(t *testing.T, s sdk) {
		const calls = 3
		for use, wire := range map[string]wiring{"ordinary": s.ordinary, "strict": s.strict} {
			pool := newPool(t, silkpool.Config{MaxTotal: 1})
			call := wire(t, pool, serve(t, s.answer))
			for i := range calls {
				ctx, receipt := silkpool.WithReceipt(t.Context())
				if err := call(ctx); err != nil {
					t.Fatalf("%s: %v", use, err)
				}
				// A WebSocket takes its connection with it.
				if want := i > 0 && s.name != "websocket"; receipt.Reused() != want {
					t.Errorf("%s: call %d reused a connection: %t", use, i+1, !want)
				}
			}
			if counts := pool.Counts(); counts.Leased != 0 {
				t.Errorf("%s: left %+v", use, counts)
			}
		}
	})
}

func TestStrictWiringDeliversOnce(t *testing.T) {
	forEachSDK(t, func(t *testing.T, s sdk) {
		for name, fault := range map[string]http.HandlerFunc{
			"hang-up": hangUp, "503": unavailable, "301": redirect(301), "307": redirect(307), "308": redirect(308),
		} {
			if n, err := deliveries(t, s.strict, newPool(t, silkpool.Config{}), s.answer, fault); n != 1 || err == nil {
				t.Errorf("%s: %d deliveries and error %v, want 1 and an error", name, n, err)
			}
		}
	})
}
