package proxy_test

import (
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"

	"github.com/silkpool/silkpool"
	"github.com/silkpool/silkpool/proxy"
)

// A request for an http URL is handed to the proxy whole, with the credentials
// of the proxy's URL.
func Example() {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, "asked for", r.RequestURI, "with a password:", r.Header.Get("Proxy-Authorization") != "")
	}))
	defer server.Close()
	proxyURL := &url.URL{Scheme: "http", User: url.UserPassword("app", "secret"), Host: server.Listener.Addr().String()}

	transport := silkpool.New(silkpool.Config{Proxy: http.ProxyURL(proxyURL)})
	defer transport.Close()
	resp, err := (&http.Client{Transport: transport}).Get("http://origin.test/report")
	if err != nil {
		log.Fatal(err)
	}
	defer resp.Body.Close()
	io.Copy(os.Stdout, resp.Body)
	// Output: asked for http://origin.test/report with a password: true
}

func ExampleConnectError() {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Proxy-Authenticate", `Basic realm="egress"`)
		w.WriteHeader(http.StatusProxyAuthRequired)
	}))
	defer server.Close()
	proxyURL := &url.URL{Scheme: "http", Host: server.Listener.Addr().String()}

	transport := silkpool.New(silkpool.Config{Proxy: http.ProxyURL(proxyURL)})
	defer transport.Close()
	_, err := (&http.Client{Transport: transport}).Get("https://origin.test/")
	if refusal, ok := errors.AsType[*proxy.ConnectError](err); ok {
		fmt.Println(refusal.StatusCode, refusal.Header.Get("Proxy-Authenticate"))
	}
	// Output: 407 Basic realm="egress"
}

func ExampleFromEnvironment() {
	for name, value := range map[string]string{"https_proxy": "egress.test:3128", "no_proxy": ".internal.test"} {
		defer os.Setenv(name, os.Getenv(name))
		os.Setenv(name, value)
	}
	cfg := silkpool.Config{Proxy: proxy.FromEnvironment()}

	for _, target := range []string{"https://origin.test/", "https://db.internal.test/"} {
		proxyURL, _ := cfg.Proxy(httptest.NewRequest(http.MethodGet, target, nil))
		fmt.Println(target, "goes by", proxyURL)
	}
	// Output:
	// https://origin.test/ goes by http://egress.test:3128
	// https://db.internal.test/ goes by <nil>
}
