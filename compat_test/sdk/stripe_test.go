package sdk

import (
	"context"
	"errors"
	"net/http"
	"testing"
	"time"

	"github.com/stripe/stripe-go/v85"

	"github.com/silkpool/silkpool"
)

func newStripe(transport http.RoundTripper, key string, cfg stripe.BackendConfig) *stripe.Client {
	cfg.HTTPClient = &http.Client{Transport: transport, Timeout: 80 * time.Second} // the SDK's own timeout
	return stripe.NewClient(key, stripe.WithBackends(stripe.NewBackendsWithConfig(&cfg)))
}

func newStrictStripe(transport http.RoundTripper, key string, cfg stripe.BackendConfig) *stripe.Client {
	cfg.HTTPClient = &http.Client{Transport: transport, Timeout: 80 * time.Second, CheckRedirect: noRedirects}
	cfg.MaxNetworkRetries = stripe.Int64(0)
	return stripe.NewClient(key, stripe.WithBackends(stripe.NewBackendsWithConfig(&cfg)))
}

const stripeKey = "sk_test_loopback"

var stripeSDK = sdk{
	name: "stripe",
	ordinary: func(_ *testing.T, transport http.RoundTripper, url string) call {
		return createPayment(newStripe(transport, stripeKey, stripeConfig(url)))
	},
	strict: func(_ *testing.T, transport http.RoundTripper, url string) call {
		return createPayment(newStrictStripe(transport, stripeKey, stripeConfig(url)))
	},
	answer: answerWith(`{"id": "pi_1", "object": "payment_intent"}`),
}

func stripeConfig(url string) stripe.BackendConfig {
	return stripe.BackendConfig{
		URL:             stripe.String(url),
		EnableTelemetry: stripe.Bool(false),
		LeveledLogger:   &stripe.LeveledLogger{Level: stripe.LevelNull},
	}
}

func createPayment(client *stripe.Client) call {
	return func(ctx context.Context) error {
		_, err := client.V1PaymentIntents.Create(ctx, &stripe.PaymentIntentCreateParams{
			Amount: stripe.Int64(2000), Currency: stripe.String("usd"),
		})
		return err
	}
}

// The SDK gives each POST an Idempotency-Key, which net/http takes as permission to replay it.
func TestStripeWithoutRetriesPostsTwiceOnNetHTTPAndOnceOnSilkpool(t *testing.T) {
	standard := new(http.Transport)
	defer standard.CloseIdleConnections()
	if n, err := deliveries(t, stripeSDK.strict, standard, stripeSDK.answer, hangUp); n != 2 || err != nil {
		t.Errorf("net/http: %d deliveries and error %v, want 2 and none", n, err)
	}
	n, err := deliveries(t, stripeSDK.strict, newPool(t, silkpool.Config{}), stripeSDK.answer, hangUp)
	if n != 1 || !errors.Is(err, silkpool.ErrReusedConnClosed) {
		t.Errorf("silkpool: %d deliveries and error %v, want 1 and ErrReusedConnClosed", n, err)
	}
}

func TestStripeTakesARedirectThatItIsHandedForASuccess(t *testing.T) {
	handOver := func(_ *testing.T, transport http.RoundTripper, url string) call {
		cfg := stripeConfig(url)
		cfg.HTTPClient = &http.Client{
			Transport:     transport,
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		}
		return createPayment(stripe.NewClient(stripeKey, stripe.WithBackends(stripe.NewBackendsWithConfig(&cfg))))
	}
	if n, err := deliveries(t, handOver, newPool(t, silkpool.Config{}), stripeSDK.answer, redirect(307)); n != 1 || err != nil {
		t.Errorf("%d deliveries and error %v, want 1 and a false success", n, err)
	}
}
