package silkpool

import (
	"cmp"
	"context"
	"net"
	"net/http"

	"github.com/silkpool/silkpool/internal/dial"
	"github.com/silkpool/silkpool/pool"
)

// An http.Transport queues where silkpool refuses, so the limits that it leaves
// open become generous ones.
const (
	migratedPerOrigin = 1024
	migratedTotal     = 4 * migratedPerOrigin
	migratedHeadBytes = 10 << 20
)

// ConfigFrom returns a valid Config that behaves like t, as far as one can.
//
// MaxConnsPerHost becomes MaxPerOrigin, or 1,024 if it is unlimited; requests
// beyond it are refused, not queued. MaxTotal is at least 4,096. Unlimited idle,
// opening and handshake times take silkpool's defaults. HTTP/2 settings, buffer
// sizes and registered protocols are left behind.
func ConfigFrom(t *http.Transport) Config {
	t = cmp.Or(t, new(http.Transport))
	c := Config{
		MaxPerOrigin:           cmp.Or(min(max(t.MaxConnsPerHost, 0), pool.MaxSlots), migratedPerOrigin),
		MaxIdle:                min(max(t.MaxIdleConns, 0), pool.MaxSlots),
		DisableKeepAlives:      t.DisableKeepAlives || t.MaxIdleConnsPerHost < 0,
		IdleConnTimeout:        max(t.IdleConnTimeout, 0),
		TLSHandshakeTimeout:    max(t.TLSHandshakeTimeout, 0),
		ResponseHeaderTimeout:  max(t.ResponseHeaderTimeout, 0),
		ExpectContinueTimeout:  cmp.Or(t.ExpectContinueTimeout, -1),
		MaxResponseHeaderBytes: cmp.Or(max(t.MaxResponseHeaderBytes, 0), migratedHeadBytes),
		DisableCompression:     t.DisableCompression,
		TLSClientConfig:        t.TLSClientConfig,
		//lint:ignore SA1019 the programs being migrated still set it
		DialContext: adaptDialer(t.DialContext, t.Dial),
		//lint:ignore SA1019 the programs being migrated still set it
		DialTLSContext:         adaptDialer(t.DialTLSContext, t.DialTLS),
		Proxy:                  t.Proxy,
		ProxyConnectHeader:     t.ProxyConnectHeader,
		GetProxyConnectHeader:  t.GetProxyConnectHeader,
		OnProxyConnectResponse: t.OnProxyConnectResponse,
	}
	c.MaxTotal = min(max(migratedTotal, 4*c.MaxPerOrigin, c.MaxIdle), pool.MaxSlots)
	return c
}

func adaptDialer(current dial.Func, legacy func(network, addr string) (net.Conn, error)) dial.Func {
	if current != nil || legacy == nil {
		return current
	}
	return func(_ context.Context, network, addr string) (net.Conn, error) { return legacy(network, addr) }
}
