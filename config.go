package silkpool

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/silkpool/silkpool/internal/dial"
	"github.com/silkpool/silkpool/pool"
)

// Config describes a Transport. The zero value is valid: zero picks a field's
// default, and defaults bend to the limits that are set. A field named like one
// of http.Transport has that field's meaning, except that zero never means
// unlimited where a default is given.
type Config struct {
	// MaxTotal bounds opening, leased and idle connections together, at 1 to
	// 65,536. The default is the largest of 32, MaxIdle, and 4 times MaxPerOrigin
	// or MaxPerPartition, plus the limits set in Origins.
	MaxTotal int
	// MaxPerOrigin bounds them for one scheme, host and port, and so bounds the
	// requests in flight there. The default is 8.
	MaxPerOrigin int
	// Origins gives some origins terms of their own. A key is a scheme, a host and
	// an optional port, in any case: "https://pay.example.com".
	Origins map[string]OriginConfig
	// MaxPerPartition bounds the opening and leased connections of each partition
	// named by WithPartition, over all origins. It reserves nothing, and protects a
	// shared origin only if it is below MaxPerOrigin. The default is no limit.
	MaxPerPartition int
	// MaxIdle bounds the idle connections. The default is the largest of 16, half
	// of MaxTotal, MaxPerOrigin and the limits set in Origins.
	MaxIdle int
	// DisableKeepAlives uses each connection for one request.
	DisableKeepAlives bool

	// IdleConnTimeout is how long a connection may stay idle. A server's
	// Keep-Alive hint shortens it, and so does its closing one under a request.
	// The default is 30 s.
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
	// FinishOpenings lets an opening go on when its request gives up, so that
	// deadlines shorter than a handshake do not fail for ever. The connection then
	// becomes idle. Such an opening gives way to any request that needs its slot.
	FinishOpenings bool
	// TLSHandshakeTimeout bounds each TLS handshake. The default is 10 s.
	TLSHandshakeTimeout time.Duration
	// ResponseHeaderTimeout bounds the wait from the end of the request to the
	// final response head. The default is no limit.
	ResponseHeaderTimeout time.Duration
	// ExpectContinueTimeout is how long a request with "Expect: 100-continue"
	// holds its body back. The default is 1 s; negative means no wait.
	ExpectContinueTimeout time.Duration
	// StallTimeout bounds a wait on the peer in which no byte moves in either
	// direction. Time that the caller takes does not count, nor does the wait for
	// the head. The default is no limit.
	StallTimeout time.Duration
	// DrainOnClose makes Body.Close first read up to 64 KiB of what is left, for
	// at most this long, to save the connection. By default Close never reads.
	DrainOnClose time.Duration

	// MaxResponseHeaderBytes bounds a response head, with the 1xx heads before
	// it, a trailer section, and a proxy's reply. The default is 1 MiB.
	MaxResponseHeaderBytes int64
	// DisableCompression stops the Transport from asking for gzip and decoding it.
	DisableCompression bool

	// TLSClientConfig configures TLS. ALPN offers its NextProtos less "h2", and
	// then "http/1.1".
	TLSClientConfig *tls.Config
	// Dialer sets the source address, resolver, keep-alive and Control of the
	// connections to origins and proxies. Its Timeout is for each address, and its
	// FallbackDelay is ignored. It is valid beside AllowAddr, which is asked before
	// Control, and invalid beside DialContext or DialTLSContext.
	Dialer *net.Dialer
	// DialContext opens TCP connections in place of net.Dialer. If it wraps its
	// connections, their reads and writes take goroutines, and so does idling.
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

	// Logger gets one warning for each response body that is dropped unclosed, with
	// its method, origin and path. It gets nothing else. The default is silence.
	Logger *slog.Logger
	// TrackCallers records the stack of each request, for that warning and for the
	// runtime/pprof profile "silkpool.inflight", which shows who holds the slots.
	TrackCallers bool
}

// OriginConfig is an entry in Config.Origins. A field that is set replaces
// Config's field of that name.
type OriginConfig struct {
	MaxPerOrigin    int
	IdleConnTimeout time.Duration
	// TLSClientConfig is never used with a proxy, and shares no resumed session
	// with another origin.
	TLSClientConfig *tls.Config
}

// LogValue shows the fields that are set, by name. Functions, TLS configs and
// headers, which may hold secrets, show only as "set".
func (c Config) LogValue() slog.Value { return setFields(reflect.ValueOf(c)) }

func setFields(config reflect.Value) slog.Value {
	var attrs []slog.Attr
	for field, value := range config.Fields() {
		if value.IsZero() {
			continue
		}
		shown := slog.StringValue("set")
		switch value := value.Interface().(type) {
		case bool, int, int64, time.Duration:
			shown = slog.AnyValue(value)
		case map[string]string:
			shown = slog.AnyValue(maps.Clone(value))
		case map[string]OriginConfig:
			var entries []slog.Attr
			for _, key := range slices.Sorted(maps.Keys(value)) {
				origin, _ := dial.ParseOrigin(key) // an invalid key may hold a password
				entries = append(entries, slog.Attr{Key: cmp.Or(origin.String(), "invalid"), Value: setFields(reflect.ValueOf(value[key]))})
			}
			shown = slog.GroupValue(entries...)
		}
		attrs = append(attrs, slog.Attr{Key: field.Name, Value: shown})
	}
	return slog.GroupValue(attrs...)
}

// Validate returns a *ConfigError for the first field that is out of range or
// in conflict with another.
func (c Config) Validate() error {
	ceiling := cmp.Or(c.MaxTotal, pool.MaxSlots)
	return cmp.Or(
		checkCount("MaxTotal", c.MaxTotal, pool.MaxSlots, ""),
		checkCount("MaxPerOrigin", c.MaxPerOrigin, ceiling, "; it is bounded by MaxTotal, and ConfigFrom sets it from MaxConnsPerHost, or to 1024"),
		checkCount("MaxPerPartition", c.MaxPerPartition, ceiling, "; it is bounded by MaxTotal"),
		checkCount("MaxIdle", c.MaxIdle, ceiling, "; it is bounded by MaxTotal, and ConfigFrom sets it from MaxIdleConns"),
		c.checkOrigins(ceiling),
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
		return &ConfigError{field, fmt.Sprintf("is %d, want 1 to %d (or 0 for the default)%s", value, most, note)}
	}
	return nil
}

func checkSign[T ~int | ~int64](field string, value T) error {
	if value < 0 {
		return &ConfigError{field, fmt.Sprintf("is %v, want 0 or more", value)}
	}
	return nil
}

func (c *Config) checkOrigins(ceiling int) error {
	seen := map[dial.Origin]bool{}
	for _, key := range slices.Sorted(maps.Keys(c.Origins)) {
		origin, err := dial.ParseOrigin(key)
		var problem string
		switch entry := c.Origins[key]; {
		case err != nil:
			problem = "has a key that " + err.Error()
		case seen[origin]:
			problem = fmt.Sprintf("has two keys for %v, want one", origin)
		case entry.MaxPerOrigin < 0 || entry.MaxPerOrigin > ceiling:
			problem = fmt.Sprintf("gives %v a MaxPerOrigin of %d, want 1 to %d (or 0 for Config's); it is bounded by MaxTotal", origin, entry.MaxPerOrigin, ceiling)
		case entry.IdleConnTimeout < 0:
			problem = fmt.Sprintf("gives %v an IdleConnTimeout of %v, want 0 or more", origin, entry.IdleConnTimeout)
		default:
			seen[origin] = true
			continue
		}
		return &ConfigError{"Origins", problem}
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

// PublicAddr reports whether an address is globally reachable unicast, going by
// the IANA special-purpose registries. It ignores the port, and is meant for
// [Config.AllowAddr].
//
// An IPv4-mapped, NAT64 (64:ff9b::/96) or 6to4 address is as public as the IPv4
// address in it. Teredo, IPv4-compatible and zoned addresses never are.
func PublicAddr(ap netip.AddrPort) bool { return dial.IsPublic(ap) }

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
// opening and handshake times take silkpool's defaults. FinishOpenings is set.
// HTTP/2 settings, buffer sizes and registered protocols are left behind. If
// t.Protocols rules out HTTP/1, every request fails and says so.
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
		FinishOpenings:         true,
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
	if p := t.Protocols; p != nil && !p.HTTP1() && (p.HTTP2() || p.UnencryptedHTTP2()) {
		// Proxy is the one hook that every request passes before any dial.
		c.Proxy = func(*http.Request) (*url.URL, error) { return nil, errNeedsH2 }
	}
	return c
}

var errNeedsH2 = errors.New("silkpool: the http.Transport given to ConfigFrom allows only HTTP/2, and silkpool speaks HTTP/1 only")

func adaptDialer(current dial.Func, legacy func(network, addr string) (net.Conn, error)) dial.Func {
	if current != nil || legacy == nil {
		return current
	}
	return func(_ context.Context, network, addr string) (net.Conn, error) { return legacy(network, addr) }
}
