package proxy

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"net/url"
	"runtime"

	xproxy "golang.org/x/net/proxy"

	"github.com/silkpool/silkpool/internal/dial/custody"
	"github.com/silkpool/silkpool/internal/redact"
	"github.com/silkpool/silkpool/internal/task"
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
// handshake, and returns conn.
//
// Handshake closes conn unless it succeeds, also if a hook or conn panics or
// calls runtime.Goexit. It returns as soon as ctx ends, and leaves behind a hook
// that is still running.
func (r Route) Handshake(ctx context.Context, conn net.Conn, target string, opts ConnectOptions) (stream net.Conn, err error) {
	if r.kind == direct || r.kind == forward {
		return conn, nil
	}
	opts.MaxHeadBytes = cmp.Or(opts.MaxHeadBytes, defaultMaxHeadBytes)
	opened := conn // after SOCKS too: the library's wrapper would hide its descriptor
	err = custody.Run(ctx, conn, func() (err error) {
		if r.kind == socks {
			return r.socksConnect(conn, target)
		}
		opened, err = r.connect(ctx, conn, target, opts)
		return err
	})
	if err == nil {
		return opened, nil
	}
	task.Repanic(err)
	if err == task.ErrExited {
		runtime.Goexit()
	}
	return nil, err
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
	if failed, ok := err.(*net.OpError); ok {
		failed.Err = redact.In(r.basicAuth()).Error(failed.Err) // callers match the outer error by type
	}
	return err
}

// borrowed lends a connection that is already open to a library that wants to
// dial and close it by itself.
type borrowed struct{ net.Conn }

func (b borrowed) Dial(string, string) (net.Conn, error) { return b, nil }
func (borrowed) Close() error                            { return nil }
