// Package dial decides how a request reaches its origin, and opens connections
// that way: addresses, the guard, the proxy handshake and TLS.
package dial

import (
	"cmp"
	"context"
	"crypto/tls"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"time"

	"github.com/silkpool/silkpool/proxy"
)

// Func is a caller's dialer.
type Func = func(ctx context.Context, network, addr string) (net.Conn, error)

// Options are the like-named fields of a valid silkpool.Config.
type Options struct {
	Dialer                                *net.Dialer
	DialContext, DialTLSContext           Func
	TLSClientConfig, ProxyTLSClientConfig *tls.Config
	TLSHandshakeTimeout                   time.Duration
	Proxy                                 func(*http.Request) (*url.URL, error)
	Connect                               proxy.ConnectOptions
	UnixSockets                           map[string]string
	AllowAddr                             func(netip.AddrPort) bool
}

// Router routes requests and opens connections. It is safe for concurrent use.
type Router struct{ cfg Options }

// NewRouter copies cfg so deeply that the caller's later changes do not reach it.
func NewRouter(cfg Options) *Router {
	cfg.Dialer = new(*cmp.Or(cfg.Dialer, new(net.Dialer)))
	cfg.TLSClientConfig = frozenTLS(cfg.TLSClientConfig)
	cfg.ProxyTLSClientConfig = frozenTLS(cfg.ProxyTLSClientConfig)
	cfg.Connect.Header = cfg.Connect.Header.Clone()
	cfg.UnixSockets = maps.Clone(cfg.UnixSockets)
	return &Router{cfg: cfg}
}

func frozenTLS(source *tls.Config) *tls.Config {
	c := cmp.Or(source.Clone(), new(tls.Config))
	c.NextProtos = []string{"http/1.1"}
	c.Certificates = slices.Clone(c.Certificates)
	c.CipherSuites = slices.Clone(c.CipherSuites)
	c.CurvePreferences = slices.Clone(c.CurvePreferences)
	c.EncryptedClientHelloConfigList = slices.Clone(c.EncryptedClientHelloConfigList)
	if c.RootCAs != nil {
		c.RootCAs = c.RootCAs.Clone()
	}
	return c
}
