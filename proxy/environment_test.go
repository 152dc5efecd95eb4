package proxy_test

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/url"
	"runtime"
	"strings"
	"testing"

	"github.com/silkpool/silkpool"
	"github.com/silkpool/silkpool/proxy"
)

// setEnvironment leaves no proxy variable set but those in settings.
func setEnvironment(t *testing.T, settings string) {
	for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "ALL_PROXY", "REQUEST_METHOD"} {
		t.Setenv(name, "")
		t.Setenv(strings.ToLower(name), "")
	}
	for setting := range strings.FieldsSeq(settings) {
		name, value, _ := strings.Cut(setting, "=")
		t.Setenv(name, value)
	}
}

// choice asks choose about target. Nothing is dialled or resolved.
func choice(choose func(*http.Request) (*url.URL, error), target string) string {
	req, _ := http.NewRequest(http.MethodGet, target, nil)
	switch proxyURL, err := choose(req); {
	case err != nil:
		return "error"
	case proxyURL == nil:
		return "direct"
	default:
		return proxyURL.String()
	}
}

func TestFromEnvironmentChoosesBySchemeAndNoProxy(t *testing.T) {
	const p, both = "http://p.test", "HTTP_PROXY=p.test HTTPS_PROXY=p.test "
	for _, c := range []struct{ settings, target, want string }{
		{"", plainOrigin, "direct"},
		{"HTTP_PROXY=p.test:3128", plainOrigin, p + ":3128"},
		{"http_proxy=p.test", plainOrigin, p},
		{"HTTPS_PROXY=socks5://a:b@p.test", secureOrigin, "socks5://a:b@p.test"},
		{"HTTP_PROXY=p.test", secureOrigin, "direct"},
		{"HTTPS_PROXY=p.test", plainOrigin, "direct"},
		{"ALL_PROXY=p.test", plainOrigin, "direct"},
		{"HTTP_PROXY=%zz", plainOrigin, "direct"},
		{both, "http://localhost:8080/", "direct"},
		{both, "https://127.0.0.2/", "direct"},
		{both, "http://[::1]/", "direct"},
		{both + "REQUEST_METHOD=GET", plainOrigin, "error"},
		{both + "REQUEST_METHOD=GET", secureOrigin, p},
		{both + "NO_PROXY=*", secureOrigin, "direct"},
		{both + "no_proxy=other.test,origin.test", plainOrigin, "direct"},
		{both + "NO_PROXY=origin.test", "http://a.origin.test/", "direct"},
		{both + "NO_PROXY=origin.test", "http://myorigin.test/", p},
		{both + "NO_PROXY=.origin.test", plainOrigin, p},
		{both + "NO_PROXY=*.origin.test", "http://a.origin.test/", "direct"},
		{both + "NO_PROXY=origin.test:443", secureOrigin, "direct"},
		{both + "NO_PROXY=origin.test:443", plainOrigin, p},
		{both + "NO_PROXY=192.0.2.1", "http://192.0.2.1/", "direct"},
		{both + "NO_PROXY=192.0.2.0/25", "http://192.0.2.127/", "direct"},
		{both + "NO_PROXY=192.0.2.0/25", "http://192.0.2.128/", p},
	} {
		setEnvironment(t, c.settings)
		wantEqual(t, c.settings+" for "+c.target, choice(proxy.FromEnvironment(), c.target), c.want)
	}
}

func TestTheLowerCaseVariableWins(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the two are one variable")
	}
	setEnvironment(t, "http_proxy=lower.test HTTP_PROXY=upper.test")
	wantEqual(t, "proxy", choice(proxy.FromEnvironment(), plainOrigin), "http://lower.test")
}

func TestFromEnvironmentReadsWhenItIsCalled(t *testing.T) {
	setEnvironment(t, "HTTP_PROXY=first.test")
	early := proxy.FromEnvironment()
	setEnvironment(t, "HTTP_PROXY=second.test")
	wantEqual(t, "made before the change", choice(early, plainOrigin), "http://first.test")
	wantEqual(t, "made after it", choice(proxy.FromEnvironment(), plainOrigin), "http://second.test")
}

func TestTheTransportReadsTheEnvironmentOnlyOnRequest(t *testing.T) {
	setEnvironment(t, "HTTP_PROXY=p.test:3128")
	cfg := silkpool.Config{DialContext: func(_ context.Context, _, addr string) (net.Conn, error) {
		return nil, errors.New("dialled " + addr)
	}}
	wantText(t, newClient(t, cfg).wantFailure(plainOrigin), "dialled origin.test:80")
	cfg.Proxy = proxy.FromEnvironment()
	wantText(t, newClient(t, cfg).wantFailure(plainOrigin), "dialled p.test:3128")
}
