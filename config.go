package silkpool

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/silkpool/silkpool/internal/dial"
	"github.com/silkpool/silkpool/pool"
	"github.com/silkpool/silkpool/proxy"
)

// Config describes a Transport. The zero value is valid: zero picks a field's
// default, and defaults bend to the limits that are set. A field named like one
// of http.Transport has that field's meaning, except that zero never means
// unlimited where a default is given.
type Config struct {
	// MaxTotal bounds opening, leased and idle connections together, at 1 to
	// 65,536. The default is 32, or if larger, MaxIdle or 4 times MaxPerOrigin.
	MaxTotal int
	// MaxPerOrigin bounds them for one scheme, host and port, and so bounds the
	// requests in flight there. The default is 8.
	MaxPerOrigin int
	// MaxIdle bounds the idle ones. The default is the largest of 16, half of
	// MaxTotal, and MaxPerOrigin.
	MaxIdle int
	// DisableKeepAlives uses each connection for one request.
	DisableKeepAlives bool

	// IdleConnTimeout is how long a connection may stay idle. A server's
	// Keep-Alive hint shortens it. The default is 30 s.
	IdleConnTimeout time.Duration
	// MaxConnLifetime retires a connection of this age, less up to a tenth at
	// random. It never cuts an exchange. The default is no limit.
	MaxConnLifetime time.Duration
	// MaxRequestsPerConn retires a connection after this many requests. The
	// default is no limit.
	MaxRequestsPerConn int

	// OpenTimeout bounds the dial, the proxy handshake and TLS together, with
	// ErrOpeningExpired. The default is 30 s.
	OpenTimeout time.Duration
	// TLSHandshakeTimeout bounds each TLS handshake. The default is 10 s.
	TLSHandshakeTimeout time.Duration
	// ResponseHeaderTimeout bounds the wait from the end of the request to the
	// final response head. The default is no limit.
	ResponseHeaderTimeout time.Duration
	// ExpectContinueTimeout is how long a request with "Expect: 100-continue"
	// holds its body back. The default is 1 s; negative means no wait.
	ExpectContinueTimeout time.Duration
	// StallTimeout bounds one blocked read of a response body, and one blocked
	// write of an upload. Time that the caller takes does not count, nor does the
	// wait for the head. The default is no limit.
	StallTimeout time.Duration
	// DrainOnClose makes Body.Close first read up to 64 KiB of what is left, for
	// at most this long, to save the connection. By default Close never reads.
	DrainOnClose time.Duration

	// MaxResponseHeaderBytes bounds a response head, with the 1xx heads before
	// it, and a proxy's reply. The default is 1 MiB.
	MaxResponseHeaderBytes int64
	// DisableCompression stops the Transport from asking for gzip and decoding it.
	DisableCompression bool

	// TLSClientConfig configures TLS. Its NextProtos is ignored: only http/1.1
	// is offered.
	TLSClientConfig *tls.Config
	// Dialer sets the source address, resolver, keep-alive and Control of the
	// connections to origins and proxies. Its Timeout is for each address, and its
	// FallbackDelay is ignored. It is valid beside AllowAddr, which is asked before
	// Control, and invalid beside DialContext or DialTLSContext.
	Dialer *net.Dialer
	// DialContext opens TCP connections in place of net.Dialer. If it wraps its
	// connections, each takes a goroutine while idle.
	DialContext func(ctx context.Context, network, addr string) (net.Conn, error)
	// DialTLSContext opens the first hop whenever that is TLS, handshake included.
	// Prefer DialContext with TLSClientConfig: in a session made here, the check
	// before reuse misses part of a record, and clears the read deadline.
	DialTLSContext func(ctx context.Context, network, addr string) (net.Conn, error)

	// Proxy chooses a request's proxy: http, https, socks5 or socks5h. The
	// default is none, whatever the environment says; see proxy.FromEnvironment.
	Proxy func(*http.Request) (*url.URL, error)
	// ProxyConnectHeader is sent with each CONNECT.
	ProxyConnectHeader http.Header
	// GetProxyConnectHeader replaces ProxyConnectHeader. It runs once for each
	// tunnel, which later requests then share whatever it returned.
	GetProxyConnectHeader func(ctx context.Context, proxyURL *url.URL, target string) (http.Header, error)
	// OnProxyConnectResponse sees each reply to a CONNECT, and may refuse it.
	OnProxyConnectResponse func(ctx context.Context, proxyURL *url.URL, connectReq *http.Request, connectRes *http.Response) error
	// ProxyTLSClientConfig configures TLS to an https proxy, so that the proxy
	// need not see an origin's client certificate. The default is TLSClientConfig.
	ProxyTLSClientConfig *tls.Config

	// UnixSockets maps a URL.Host, with its port if it has one, to the path of a
	// Unix socket. Such requests pass no proxy, dialer or AllowAddr.
	UnixSockets map[string]string

	// AllowAddr is asked before each connect to an origin, with the resolved and
	// unmapped address. False gives ErrAddrDenied. It cannot see through a custom
	// dialer or a proxy, so it is invalid beside either. See PublicAddr.
	AllowAddr func(netip.AddrPort) bool
	// ProxyChecksAddrs permits AllowAddr beside Proxy, by declaring that the
	// proxy guards the names that it resolves. AllowAddr still sees direct
	// connections and origins given as IP literals, but not the proxy's address.
	ProxyChecksAddrs bool
}

// Validate returns a *ConfigError for the first field that is out of range or
// in conflict with another.
func (c Config) Validate() error {
	ceiling := cmp.Or(c.MaxTotal, pool.MaxSlots)
	return cmp.Or(
		checkCount("MaxTotal", c.MaxTotal, pool.MaxSlots, ""),
		checkCount("MaxPerOrigin", c.MaxPerOrigin, ceiling, ", within MaxTotal"),
		checkCount("MaxIdle", c.MaxIdle, ceiling, ", within MaxTotal"),
		checkSign("IdleConnTimeout", c.IdleConnTimeout),
		checkSign("MaxConnLifetime", c.MaxConnLifetime),
		checkSign("MaxRequestsPerConn", c.MaxRequestsPerConn),
		checkSign("OpenTimeout", c.OpenTimeout),
		checkSign("TLSHandshakeTimeout", c.TLSHandshakeTimeout),
		checkSign("ResponseHeaderTimeout", c.ResponseHeaderTimeout),
		checkSign("StallTimeout", c.StallTimeout),
		checkSign("DrainOnClose", c.DrainOnClose),
		checkSign("MaxResponseHeaderBytes", c.MaxResponseHeaderBytes),
		c.checkUnixSockets(),
		c.checkDialer(),
		c.checkGuard(),
	)
}

func checkCount(field string, value, most int, note string) error {
	if value < 0 || value > most {
		return &ConfigError{field, fmt.Sprintf("is %d, want 1 to %d%s (or 0 for the default)", value, most, note)}
	}
	return nil
}

func checkSign[T ~int | ~int64](field string, value T) error {
	if value < 0 {
		return &ConfigError{field, fmt.Sprintf("is %v, want 0 or more", value)}
	}
	return nil
}

func (c *Config) checkUnixSockets() error {
	for host, path := range c.UnixSockets {
		if host == "" || path == "" || host != strings.ToLower(host) {
			return &ConfigError{"UnixSockets", fmt.Sprintf("maps %q to %q, want a lower-case host and a path", host, path)}
		}
	}
	return nil
}

func (c *Config) checkDialer() error {
	if c.Dialer != nil && (c.DialContext != nil || c.DialTLSContext != nil) {
		return &ConfigError{"Dialer", "is set beside DialContext or DialTLSContext, which replace it: remove one (ConfigFrom copies those two)"}
	}
	return nil
}

func (c *Config) checkGuard() error {
	var problem string
	switch {
	case c.AllowAddr == nil:
		return nil
	case c.DialContext != nil:
		problem = "cannot see through DialContext: use Dialer instead, or check addresses in that dialer's Control"
	case c.DialTLSContext != nil:
		problem = "cannot see through DialTLSContext: remove one, or check addresses in that dialer's Control"
	case c.Proxy != nil && !c.ProxyChecksAddrs:
		problem = "cannot see through Proxy: have the proxy guard addresses, and set ProxyChecksAddrs"
	default:
		return nil
	}
	return &ConfigError{"AllowAddr", problem}
}

// withDefaults fills in the zero fields of a valid Config.
func (c Config) withDefaults() Config {
	c.MaxTotal = cmp.Or(c.MaxTotal, min(max(32, 4*c.MaxPerOrigin, c.MaxIdle), pool.MaxSlots))
	c.MaxPerOrigin = cmp.Or(c.MaxPerOrigin, min(8, c.MaxTotal))
	c.MaxIdle = cmp.Or(c.MaxIdle, min(max(16, c.MaxTotal/2, c.MaxPerOrigin), c.MaxTotal))
	if c.DisableKeepAlives {
		c.MaxIdle = 0
	}
	c.IdleConnTimeout = cmp.Or(c.IdleConnTimeout, 30*time.Second)
	c.OpenTimeout = cmp.Or(c.OpenTimeout, 30*time.Second)
	c.TLSHandshakeTimeout = cmp.Or(c.TLSHandshakeTimeout, 10*time.Second)
	c.ExpectContinueTimeout = cmp.Or(c.ExpectContinueTimeout, time.Second)
	c.MaxResponseHeaderBytes = cmp.Or(c.MaxResponseHeaderBytes, 1<<20)
	c.ProxyTLSClientConfig = cmp.Or(c.ProxyTLSClientConfig, c.TLSClientConfig)
	return c
}

func (c *Config) dialOptions() dial.Options {
	return dial.Options{
		Dialer: c.Dialer, DialContext: c.DialContext, DialTLSContext: c.DialTLSContext,
		TLSClientConfig: c.TLSClientConfig, ProxyTLSClientConfig: c.ProxyTLSClientConfig, TLSHandshakeTimeout: c.TLSHandshakeTimeout,
		Proxy: c.Proxy, UnixSockets: c.UnixSockets, AllowAddr: c.AllowAddr,
		Connect: proxy.ConnectOptions{
			Header: c.ProxyConnectHeader, GetHeader: c.GetProxyConnectHeader,
			OnResponse: c.OnProxyConnectResponse, MaxHeadBytes: c.MaxResponseHeaderBytes,
		},
	}
}

// PublicAddr reports whether an address is globally reachable unicast, going by
// the IANA special-purpose registries. It ignores the port, and is meant for
// [Config.AllowAddr].
//
// An IPv4-mapped, NAT64 (64:ff9b::/96) or 6to4 address is as public as the IPv4
// address in it. Teredo, IPv4-compatible and zoned addresses never are.
func PublicAddr(ap netip.AddrPort) bool { return dial.IsPublic(ap) }
