package e2e

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"math"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/silkpool/silkpool"
	"github.com/silkpool/silkpool/internal/testcert"
	"github.com/silkpool/silkpool/internal/wiretest"
)

func TestDefaultsBendToTheLimitsThatAreSet(t *testing.T) {
	for _, tt := range []struct {
		cfg  silkpool.Config
		want [3]int // total, per origin, idle
	}{
		{silkpool.Config{MaxTotal: 4}, [3]int{4, 4, 4}},
		{silkpool.Config{MaxTotal: 100}, [3]int{100, 8, 50}},
		{silkpool.Config{MaxPerOrigin: 64}, [3]int{256, 64, 128}},
		{silkpool.Config{MaxPerOrigin: 65536}, [3]int{65536, 65536, 65536}},
		{silkpool.Config{MaxIdle: 100}, [3]int{100, 8, 100}},
		{silkpool.Config{DisableKeepAlives: true}, [3]int{32, 8, 0}},
	} {
		s := newTransport(t, tt.cfg).Stats()
		if got := [3]int{s.MaxTotal, s.MaxPerOrigin, s.MaxIdle}; got != tt.want {
			t.Errorf("limits = %v, want %v", got, tt.want)
		}
	}
}

func TestInvalidConfigNamesItsField(t *testing.T) {
	guard := silkpool.PublicAddr
	for want, cfg := range map[string]silkpool.Config{
		"MaxTotal is 65537, want 1 to 65536":          {MaxTotal: 65537},
		"MaxPerOrigin is 5, want 1 to 4":              {MaxTotal: 4, MaxPerOrigin: 5},
		"MaxIdle is -1":                               {MaxIdle: -1},
		"IdleConnTimeout is -1ns":                     {IdleConnTimeout: -1},
		"MaxConnLifetime is":                          {MaxConnLifetime: -1},
		"MaxRequestsPerConn is":                       {MaxRequestsPerConn: -1},
		"OpenTimeout is":                              {OpenTimeout: -1},
		"TLSHandshakeTimeout is":                      {TLSHandshakeTimeout: -1},
		"ResponseHeaderTimeout is":                    {ResponseHeaderTimeout: -1},
		"StallTimeout is":                             {StallTimeout: -1},
		"DrainOnClose is":                             {DrainOnClose: -1},
		"MaxResponseHeaderBytes is":                   {MaxResponseHeaderBytes: -1},
		"UnixSockets maps":                            {UnixSockets: map[string]string{"a": ""}},
		"AllowAddr cannot see through DialContext":    {AllowAddr: guard, DialContext: dialTo(""), ProxyChecksAddrs: true},
		"AllowAddr cannot see through DialTLSContext": {AllowAddr: guard, DialTLSContext: dialTo("")},
		"AllowAddr cannot see through Proxy":          {AllowAddr: guard, Proxy: http.ProxyURL(nil)},
	} {
		tr := silkpool.New(cfg)
		url := "http://" + wiretest.Listen(t).Addr().String()
		_, sendErr := get(t, tr, url)
		for _, err := range []error{cfg.Validate(), sendErr, tr.Warm(context.Background(), url, 1)} {
			invalid, ok := errors.AsType[*silkpool.ConfigError](err)
			if !ok || !errors.Is(err, silkpool.ErrInvalidConfig) || !strings.HasPrefix(want, invalid.Field+" ") || !strings.Contains(err.Error(), want) {
				t.Errorf("error = %v, want %q", err, want)
			}
		}
	}
}

func TestNewFreezesTrust(t *testing.T) {
	server := wiretest.ServeTLS(t, wiretest.Reply(wiretest.OK))
	config := &tls.Config{RootCAs: x509.NewCertPool(), NextProtos: []string{"h2"}}
	before := newTransport(t, silkpool.Config{TLSClientConfig: config})
	config.RootCAs.AppendCertsFromPEM(testcert.PEM())
	if _, err := get(t, before, server.URL); !errors.As(err, new(*tls.CertificateVerificationError)) {
		t.Errorf("with the old trust: %v", err)
	}
	getOK(t, newTransport(t, silkpool.Config{TLSClientConfig: config}), server.URL)
	if config.NextProtos[0] != "h2" || config.ServerName != "" {
		t.Errorf("the caller's config was changed: %+v", config)
	}
}

func TestConfigFromIsAlwaysValid(t *testing.T) {
	for source, wantPerOrigin := range map[*http.Transport]int{
		nil:                                     1024,
		http.DefaultTransport.(*http.Transport): 1024,
		{MaxConnsPerHost: 3, MaxIdleConns: 1}:   3,
		{MaxConnsPerHost: math.MaxInt, MaxIdleConns: math.MaxInt}:                                                                                    65536,
		{MaxConnsPerHost: -1, MaxIdleConns: -1, IdleConnTimeout: -1, TLSHandshakeTimeout: -1, ResponseHeaderTimeout: -1, MaxResponseHeaderBytes: -1}: 1024,
	} {
		cfg := silkpool.ConfigFrom(source)
		if err := cfg.Validate(); err != nil || cfg.MaxPerOrigin != wantPerOrigin || cfg.MaxResponseHeaderBytes != 10<<20 {
			t.Errorf("ConfigFrom(%+v) = %+v, %v", source, cfg, err)
		}
	}
}

func TestConfigFromAdaptsLegacyDialers(t *testing.T) {
	server := wiretest.Serve(t, wiretest.Reply(wiretest.OK))
	dial := func(network, _ string) (net.Conn, error) { return net.Dial(network, server.Addr) }
	//lint:ignore SA1019 they are what is being tested
	tr := newTransport(t, silkpool.ConfigFrom(&http.Transport{Dial: dial, DialTLS: dial}))
	getOK(t, tr, "http://localhost")
	getOK(t, tr, "https://localhost")
}
