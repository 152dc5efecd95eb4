package proxy

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"net/url"

	xproxy "golang.org/x/net/proxy"

	"github.com/silkpool/silkpool/internal/dial/redact"
)

const defaultMaxHeadBytes = 1 << 20

// ConnectOptions shape a CONNECT request. The hooks have the meaning of the
// like-named fields of http.Transport.
type ConnectOptions struct {
	Header     http.Header
	GetHeader  func(ctx context.Context, proxyURL *url.URL, target string) (http.Header, error)
	OnResponse func(ctx context.Context, proxyURL *url.URL, req *http.Request, resp *http.Response) error
	// MaxHeadBytes bounds the proxy's reply. Zero means 1 MiB.
	MaxHeadBytes int64
}

// Handshake asks the proxy at the other end of conn for a stream to target, a
// host and port, and returns that stream. A direct or forwarding route needs no
// handshake, and returns conn. If it fails, or ctx ends first, it closes conn.
func (r Route) Handshake(ctx context.Context, conn net.Conn, target string, opts ConnectOptions) (stream net.Conn, err error) {
	if r.kind == direct || r.kind == forward {
		return conn, nil
	}
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	if r.kind == socks {
		// The stream is conn itself. The library's wrapper would hide its descriptor.
		stream, err = conn, r.socksConnect(conn, target)
	} else {
		opts.MaxHeadBytes = cmp.Or(opts.MaxHeadBytes, defaultMaxHeadBytes)
		stream, err = r.connect(ctx, conn, target, opts)
	}
	if !stop() {
		return nil, context.Cause(ctx)
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return stream, nil
}

func (r Route) socksConnect(conn net.Conn, target string) error {
	var auth *xproxy.Auth
	if user := r.url.User; user != nil {
		auth = &xproxy.Auth{User: user.Username()}
		auth.Password, _ = user.Password()
	}
	dialer, err := xproxy.SOCKS5("tcp", conn.RemoteAddr().String(), auth, borrowed{conn})
	if err != nil {
		return err
	}
	_, err = dialer.Dial("tcp", target)
	return redact.In(r.basicAuth()).Error(err)
}

// borrowed lends a connection that is already open to a library that wants to
// dial and close it by itself.
type borrowed struct{ net.Conn }

func (b borrowed) Dial(string, string) (net.Conn, error) { return b, nil }
func (borrowed) Close() error                            { return nil }
