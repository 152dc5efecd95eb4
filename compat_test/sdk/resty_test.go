package sdk

import (
	"context"
	"errors"
	"net/http"
	"testing"

	"github.com/go-resty/resty/v2"

	"github.com/silkpool/silkpool"
)

func newResty(transport http.RoundTripper) *resty.Client {
	return resty.New().SetTransport(transport)
}

func newStrictResty(transport http.RoundTripper) *resty.Client {
	return newResty(transport).SetRetryCount(0).SetRedirectPolicy(resty.RedirectPolicyFunc(noRedirects))
}

var restySDK = sdk{
	name: "resty",
	ordinary: func(_ *testing.T, transport http.RoundTripper, url string) call {
		return postResty(newResty(transport), url)
	},
	strict: func(_ *testing.T, transport http.RoundTripper, url string) call {
		return postResty(newStrictResty(transport), url)
	},
	answer: answerWith("ok"),
}

func postResty(client *resty.Client, url string) call {
	return func(ctx context.Context) error {
		resp, err := client.R().SetContext(ctx).SetBody("order").Post(url)
		if err == nil && !resp.IsSuccess() {
			return errors.New(resp.Status())
		}
		return err
	}
}

func TestRestysSetProxyHasNoEffect(t *testing.T) {
	proxy := serve(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the proxy was used") }))
	client := newResty(newPool(t, silkpool.Config{})).SetProxy(proxy)
	if err := postResty(client, serve(t, restySDK.answer))(t.Context()); err != nil {
		t.Error(err)
	}
}
