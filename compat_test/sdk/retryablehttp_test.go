package sdk

import (
	"context"
	"errors"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/hashicorp/go-retryablehttp"

	"github.com/silkpool/silkpool"
)

func newRetryable(transport http.RoundTripper) *retryablehttp.Client {
	client := retryablehttp.NewClient()
	client.HTTPClient = &http.Client{Transport: transport}
	return client
}

func newStrictRetryable(transport http.RoundTripper) *retryablehttp.Client {
	client := newRetryable(transport)
	client.HTTPClient.CheckRedirect = noRedirects
	client.RetryMax = 0
	client.ErrorHandler = retryablehttp.PassthroughErrorHandler // or a 503's response is dropped
	return client
}

var retryablehttpSDK = sdk{
	name: "retryablehttp",
	ordinary: func(_ *testing.T, transport http.RoundTripper, url string) call {
		return postRetryable(newRetryable(transport), url)
	},
	strict: func(_ *testing.T, transport http.RoundTripper, url string) call {
		return postRetryable(newStrictRetryable(transport), url)
	},
	answer: answerWith("ok"),
}

func postRetryable(client *retryablehttp.Client, url string) call {
	client.Logger = nil
	client.RetryWaitMin, client.RetryWaitMax = time.Millisecond, time.Millisecond
	return func(ctx context.Context) error {
		req, err := retryablehttp.NewRequestWithContext(ctx, http.MethodPost, url, []byte("order"))
		if err != nil {
			return err
		}
		resp, err := client.Do(req)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		if resp.StatusCode != http.StatusOK {
			return errors.New(resp.Status)
		}
		_, err = io.Copy(io.Discard, resp.Body)
		return err
	}
}

func TestAFailedRetryableCallClosesTheIdleConnectionsOfEveryOrigin(t *testing.T) {
	pool := newPool(t, silkpool.Config{})
	if err := pool.Warm(t.Context(), serve(t, answerWith("ok")), 2); err != nil {
		t.Fatal(err)
	}
	err := postRetryable(newRetryable(pool), serve(t, http.HandlerFunc(unavailable)))(t.Context())
	if counts := pool.Counts(); err == nil || counts.Idle != 0 {
		t.Errorf("error %v, leaving %+v", err, counts)
	}
}
