package proxy

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/silkpool/silkpool/h1"
	"github.com/silkpool/silkpool/internal/redact"
)

// ConnectError is returned when a proxy answers a CONNECT request with a status
// other than 2xx. No request was sent to the origin.
type ConnectError struct {
	// StatusCode is the status of the proxy's response, such as 407.
	StatusCode int
	// Header holds the proxy's response headers, including Proxy-Authenticate.
	// If a value repeats the credentials that were sent, they are replaced by REDACTED.
	Header http.Header

	reason     string
	proxyAddr  string
	authorized bool // the CONNECT had credentials
}

// Error returns the status and the proxy's reason phrase. For a 407 it also names
// the proxy, and says where to set its credentials.
func (e *ConnectError) Error() string {
	text := fmt.Sprintf("proxy: CONNECT refused with %d %.200q", e.StatusCode, e.reason)
	if e.reason == "" {
		text = fmt.Sprintf("proxy: CONNECT refused with %d: unknown status code", e.StatusCode) // net/http's words
	}
	if e.StatusCode != http.StatusProxyAuthRequired || e.proxyAddr == "" {
		return text
	}
	verdict := "wants credentials"
	if e.authorized {
		verdict = "did not accept the credentials"
	}
	return fmt.Sprintf("%s; the proxy at %s %s, which go in the proxy URL's userinfo or in ProxyConnectHeader", text, e.proxyAddr, verdict)
}

// ErrorType returns a fixed name for telemetry.
func (e *ConnectError) ErrorType() string { return "proxy_connect" }

func (r Route) connect(ctx context.Context, conn net.Conn, target string, opts ConnectOptions) (net.Conn, error) {
	header, err := r.connectHeader(ctx, target, opts)
	if err != nil {
		return nil, err
	}
	req := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: target}, Host: target, Header: header}
	secrets := redact.In(redact.Authorizations(header))
	resp, ahead, err := roundTripConnect(conn, req, opts.MaxHeadBytes)
	if err != nil {
		return nil, secrets.Error(err)
	}
	if opts.OnResponse != nil {
		if err := opts.OnResponse(ctx, cloneURL(r.url), req, resp); err != nil {
			return nil, secrets.Error(err)
		}
	}
	if resp.StatusCode/100 != 2 {
		_, reason, _ := strings.Cut(resp.Status, " ")
		return nil, &ConnectError{
			StatusCode: resp.StatusCode, Header: secrets.Header(resp.Header),
			reason: secrets.Phrase(reason), proxyAddr: r.addr, authorized: len(secrets) > 0,
		}
	}
	if len(ahead) == 0 {
		return conn, nil
	}
	return &resumedConn{conn, io.MultiReader(bytes.NewReader(ahead), conn)}, nil
}

func (r Route) connectHeader(ctx context.Context, target string, opts ConnectOptions) (_ http.Header, err error) {
	given := opts.Header
	if opts.GetHeader != nil {
		given, err = opts.GetHeader(ctx, cloneURL(r.url), target)
		if err != nil {
			return nil, err
		}
	}
	header := http.Header{}
	maps.Copy(header, given.Clone())
	if auth := r.basicAuth(); auth != "" {
		header.Set("Proxy-Authorization", auth)
	}
	return header, nil
}

// roundTripConnect sends a CONNECT. It returns the response, and any bytes of the
// tunnel that were read with it. A refusal's Body reads from conn, so that the
// OnResponse hook can read it.
func roundTripConnect(conn net.Conn, req *http.Request, maxHeadBytes int64) (_ *http.Response, ahead []byte, err error) {
	var out h1.Request
	if err := out.Prepare(req, h1.Options{}); err != nil {
		return nil, nil, err
	}
	head, err := out.Encode(nil)
	if err == nil {
		err = out.Send(conn, head)
	}
	if err != nil {
		return nil, nil, err
	}

	var in h1.Reader
	in.Reset(conn, &out, maxHeadBytes)
	resp := new(http.Response)
	if err := in.ReadHead(resp, nil); err == io.EOF {
		return nil, nil, io.ErrUnexpectedEOF
	} else if err != nil {
		return nil, nil, err
	}
	resp.Request, resp.Body = req, http.NoBody
	if resp.StatusCode/100 == 2 {
		defer in.Release()
		return resp, bytes.Clone(in.Buffered()), nil
	}
	if !in.Ended() {
		resp.Body = io.NopCloser(&in) // never released, as the hook may keep it
	}
	return resp, nil, nil
}

// resumedConn is a tunnel whose first bytes arrived with the proxy's reply.
type resumedConn struct {
	net.Conn
	r io.Reader
}

func (c *resumedConn) Read(p []byte) (int, error) { return c.r.Read(p) }
