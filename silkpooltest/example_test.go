package silkpooltest_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/silkpool/silkpool"
	"github.com/silkpool/silkpool/silkpooltest"
)

// charge is the code under test. It sends again only if the server cannot have acted.
func charge(ctx context.Context, client *http.Client) (attempts int, err error) {
	for attempts = 1; ; attempts++ {
		ctx, receipt := silkpool.WithReceipt(ctx)
		req, err := http.NewRequestWithContext(ctx, "POST", "https://pay.example.com/charges", strings.NewReader("amount=5"))
		if err != nil {
			return attempts, err
		}
		resp, err := client.Do(req)
		if err == nil {
			return attempts, resp.Body.Close()
		}
		if !receipt.Unprocessed() || attempts == 5 {
			return attempts, err
		}
	}
}

// failing fails each request with the next of its functions.
type failing []func(*http.Request) error

func (f *failing) RoundTrip(req *http.Request) (*http.Response, error) {
	fail := (*f)[0]
	*f = (*f)[1:]
	return nil, fail(req)
}

func Example() {
	fake := &failing{silkpooltest.NotSent, silkpooltest.Unprocessed, silkpooltest.InDoubt}
	attempts, _ := charge(context.Background(), &http.Client{Transport: fake})
	fmt.Println("gave up after", attempts, "attempts")
	// Output: gave up after 3 attempts
}
