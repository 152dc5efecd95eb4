package sdk

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/go-resty/resty/v2"
	"github.com/hashicorp/go-retryablehttp"

	"github.com/silkpool/silkpool"
)

func TestFourSDKsIgnoreTheDefaultTransport(t *testing.T) {
	transport := &spy{next: newPool(t, silkpool.Config{})}
	standard := http.DefaultTransport
	http.DefaultTransport = transport
	defer func() { http.DefaultTransport = standard }()

	url := serve(t, answerWith(""))
	for name, call := range map[string]call{
		"s3":            putObject(s3.NewFromConfig(awsConfig(url))),
		"resty":         postResty(resty.New(), url),
		"retryablehttp": postRetryable(retryablehttp.NewClient(), url),
		"otlp":          exportSpan(t, url),
	} {
		if err := call(t.Context()); err != nil || transport.attempts.Swap(0) != 0 {
			t.Errorf("%s used http.DefaultTransport, or failed with %v", name, err)
		}
	}
	if err := dialAndEcho(serve(t, websocketSDK.answer), nil)(t.Context()); err != nil || transport.attempts.Load() != 1 {
		t.Errorf("the spy missed an SDK that does use http.DefaultTransport (error %v)", err)
	}
}

func TestCloneAndWSSBypassARegisterProtocolBridge(t *testing.T) {
	mux := http.NewServeMux()
	mux.Handle("POST /", restySDK.answer)
	mux.Handle("GET /", websocketSDK.answer)
	server := httptest.NewTLSServer(mux)
	defer server.Close()

	guarded := newPool(t, silkpool.Config{AllowAddr: denyAll})
	bridge := &http.Transport{TLSClientConfig: server.Client().Transport.(*http.Transport).TLSClientConfig}
	bridge.RegisterProtocol("https", guarded)
	clone := bridge.Clone()
	defer clone.CloseIdleConnections()

	for _, tc := range []struct {
		name string
		call call
		want error
	}{
		{"https through the bridge", postResty(newResty(bridge), server.URL), silkpool.ErrAddrDenied},
		{"https through its clone", postResty(newResty(clone), server.URL), nil},
		{"wss through the bridge", dialAndEcho(server.URL, websocketOptions(bridge)), nil},
		{"wss with no bridge", dialAndEcho(server.URL, websocketOptions(guarded)), silkpool.ErrAddrDenied},
	} {
		if err := tc.call(t.Context()); !errors.Is(err, tc.want) {
			t.Errorf("%s: got %v, want %v", tc.name, err, tc.want)
		}
	}
}
