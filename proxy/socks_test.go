package proxy_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"testing"

	"github.com/silkpool/silkpool/internal/test/wait"
	"github.com/silkpool/silkpool/internal/test/wiretest"
	"github.com/silkpool/silkpool/proxy"
)

// From RFC 1928 and RFC 1929.
const (
	noAuth       = "\x00"
	passwordAuth = "\x02"

	ipv4Type = 1
	nameType = 3
	ipv6Type = 4

	socksGranted = "\x05\x00\x00\x01\x00\x00\x00\x00\x00\x00"
)

type socksRequest struct {
	methods, user, password string
	addrType                byte
	target                  string
}

// socksProxy takes a password if one is offered, sends reply, and plays the
// origin, with TLS on port 443.
func (w *recorder) socksProxy(reply string) func(*wiretest.Conn) {
	return func(c *wiretest.Conn) {
		req := readSocksRequest(c)
		w.socksHello.add(req)
		c.Send(reply)
		if strings.HasSuffix(req.target, ":443") {
			w.secureOrigin(c)
		} else {
			w.plainOrigin(c)
		}
	}
}

func readSocksRequest(c *wiretest.Conn) (req socksRequest) {
	take(c, 1)
	req.methods = takeCounted(c)
	if strings.Contains(req.methods, passwordAuth) {
		c.Send("\x05" + passwordAuth)
		take(c, 1)
		req.user, req.password = takeCounted(c), takeCounted(c)
		c.Send("\x01\x00")
	} else {
		c.Send("\x05" + noAuth)
	}
	var host string
	req.addrType = take(c, 4)[3]
	if req.addrType == nameType {
		host = takeCounted(c)
	} else {
		ip, _ := netip.AddrFromSlice(take(c, map[byte]int{ipv4Type: 4, ipv6Type: 16}[req.addrType]))
		host = ip.String()
	}
	req.target = net.JoinHostPort(host, strconv.Itoa(int(binary.BigEndian.Uint16(take(c, 2)))))
	return req
}

func take(c *wiretest.Conn, n int) []byte {
	data := make([]byte, n)
	io.ReadFull(c.R, data)
	return data
}

func takeCounted(c *wiretest.Conn) string { return string(take(c, int(take(c, 1)[0]))) }

func TestSOCKSLeavesNamesToTheProxyAndRequestsUnchanged(t *testing.T) {
	for _, c := range []struct {
		scheme string
		user   *url.Userinfo
		origin string
		want   socksRequest
	}{
		{"socks5", nil, plainOrigin, socksRequest{noAuth, "", "", nameType, "origin.test:80"}},
		{"socks5h", nil, secureOrigin, socksRequest{noAuth, "", "", nameType, "origin.test:443"}},
		{"socks5", credentials, secureOrigin, socksRequest{noAuth + passwordAuth, user, password, nameType, "origin.test:443"}},
		{"socks5h", credentials, plainOrigin, socksRequest{noAuth + passwordAuth, user, password, nameType, "origin.test:80"}},
		{"socks5", url.User("bob"), plainOrigin, socksRequest{noAuth + passwordAuth, "bob", "", nameType, "origin.test:80"}},
		{"socks5", nil, "http://127.0.0.1:8080/", socksRequest{noAuth, "", "", ipv4Type, "127.0.0.1:8080"}},
		{"socks5", nil, "https://[::1]/", socksRequest{noAuth, "", "", ipv6Type, "[::1]:443"}},
	} {
		var w recorder
		server := wiretest.Serve(t, w.socksProxy(socksGranted))
		resp := newClient(t, through(t, urlOf(c.scheme, server, c.user))).wantOK(c.origin)
		wantEqual(t, "handshake", w.socksHello.only(t), c.want)
		wantEqual(t, "target", w.atOrigin.only(t).RequestURI, "/")
		wantEqual(t, "Proxy-Authorization", w.atOrigin.only(t).Header.Get("Proxy-Authorization"), "")
		wantEqual(t, "resp.TLS is set", resp.TLS != nil, strings.HasPrefix(c.origin, "https"))
	}
}

func TestSOCKSReadsTheBoundAddressExactly(t *testing.T) {
	for _, reply := range []string{socksGranted, "\x05\x00\x00\x03\x04name\x00\x50", "\x05\x00\x00\x04" + strings.Repeat("\x00", 18)} {
		route, conn := dialRoute(t, "socks5", wiretest.Serve(t, func(c *wiretest.Conn) {
			readSocksRequest(c)
			c.Send(reply + "220 ready")
		}))
		stream, err := route.Handshake(t.Context(), conn, "origin.test:25", proxy.ConnectOptions{})
		if err != nil {
			t.Fatal(err)
		}
		if got, err := io.ReadAll(stream); string(got) != "220 ready" || err != nil {
			t.Errorf("after %q read %q, %v", reply, got, err)
		}
	}
}

func TestASOCKSFailureIsAnOpErrorAndClosesTheConnection(t *testing.T) {
	const accepted = "\x05\x02\x01\x00"
	for _, c := range []struct {
		user          *url.Userinfo
		replies, want string
	}{
		{nil, "\x05\xff", "no acceptable authentication methods"},
		{credentials, "\x05\x02\x01\x01", "authentication failed"},
		{credentials, accepted + "\x05\x02\x00\x01\x00\x00\x00\x00\x00\x00", "not allowed by ruleset"},
		{credentials, accepted + "\x05\x00\x00\x09", "unknown address type"},
		{credentials, "HTTP/1.1 400 Bad Request\r\n\r\n", "unexpected protocol version"},
		{url.UserPassword(user, strings.Repeat(password, 26)), "\x05\x02", "invalid username/password"},
		{url.UserPassword("", password), "\x05\x02", "invalid username/password"},
	} {
		hungUp := make(chan struct{})
		server := wiretest.Serve(t, func(conn *wiretest.Conn) {
			defer close(hungUp)
			conn.Send(c.replies)
			conn.AwaitClose()
		})
		err := newClient(t, through(t, urlOf("socks5", server, c.user))).wantFailure(plainOrigin)
		wantOp(t, err, "socks connect")
		wantText(t, err, c.want)
		wait.Receive(t, hungUp)
	}
}

// quotingConn fails a write that holds the password, and quotes it.
type quotingConn struct{ net.Conn }

func (c quotingConn) Write(p []byte) (int, error) {
	if bytes.Contains(p, []byte(password)) {
		return 0, fmt.Errorf("cannot write %q", p)
	}
	return c.Conn.Write(p)
}

func TestASOCKSErrorKeepsItsTypeWithoutThePassword(t *testing.T) {
	server := wiretest.Serve(t, func(c *wiretest.Conn) {
		c.Send("\x05\x02") // the method is username and password
		c.AwaitClose()
	})
	conn, err := net.Dial("tcp", server.Addr)
	if err != nil {
		t.Fatal(err)
	}
	route, _ := proxy.NewRoute(urlOf("socks5", server, url.UserPassword("ann", password)), false)
	_, err = route.Handshake(t.Context(), quotingConn{conn}, "origin.test:80", proxy.ConnectOptions{})
	wantOp(t, err, "socks connect")
	wantText(t, err, "REDACTED")
	wantNoSecret(t, err.Error())
}
