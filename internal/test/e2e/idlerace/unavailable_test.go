//go:build linux

package idlerace_test

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/url"
	"testing"

	"github.com/silkpool/silkpool"
	"github.com/silkpool/silkpool/internal/test/slowwire"
	"github.com/silkpool/silkpool/internal/test/wiretest"
)

// Each test here has a crossing that is proved on a direct TCP connection.

// wrapped shows every method of the socket, but might do anything in them.
type wrapped struct{ *net.TCPConn }

func TestAWrappedConnectionGivesMaybe(t *testing.T) {
	t.Parallel()
	wrap := func(c *silkpool.Config, _ *slowwire.Link) {
		c.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, network, addr)
			if err != nil {
				return nil, err
			}
			return wrapped{conn.(*net.TCPConn)}, nil
		}
	}
	inEveryProtocol(t, func(t *testing.T, in setting) {
		expectMaybe(t, scenario{setting: in, server: closesFirst, config: wrap})
	})
}

func TestDialTLSContextGivesMaybe(t *testing.T) {
	t.Parallel()
	dialTLS := func(c *silkpool.Config, _ *slowwire.Link) {
		c.DialTLSContext = (&tls.Dialer{Config: c.TLSClientConfig}).DialContext
	}
	inEveryProtocol(t, func(t *testing.T, in setting) {
		if in.protocol == plain {
			// The dialer of an https URL may well return a bare socket.
			expectMaybe(t, scenario{setting: setting{plain, small, false}, server: closesFirst,
				config:  func(c *silkpool.Config, _ *slowwire.Link) { c.DialTLSContext = new(net.Dialer).DialContext },
				request: func(req *http.Request) { req.URL.Scheme = "https" },
			})
			return
		}
		expectMaybe(t, scenario{setting: in, server: closesFirst, config: dialTLS})
	})
}

func TestMultipathTCPGivesMaybe(t *testing.T) {
	t.Parallel()
	inEveryProtocol(t, func(t *testing.T, in setting) {
		var dialer net.Dialer
		dialer.SetMultipathTCP(true)
		var multipath bool
		s := scenario{
			setting: in,
			// Multipath TCP closes by an option on an acknowledgement, and sends its FIN later.
			server: server{crossing: []step{func(p *peer) { multipath, _ = p.tcp().MultipathTCP() }, hangUp}},
			config: func(c *silkpool.Config, _ *slowwire.Link) { c.DialContext = dialer.DialContext },
		}
		o := s.run(t)
		if !multipath {
			t.Skip("this kernel has no Multipath TCP")
		}
		if o.unprocessed || o.err == nil {
			t.Errorf("%v; want a failure and maybe", o)
		}

		// The client's socket is still a multipath one if the server declines that.
		s.server, s.relay = closesFirst, listenWithoutMultipath
		expectMaybe(t, s)
	})
}

func listenWithoutMultipath(t *testing.T, link *slowwire.Link) net.Listener {
	var config net.ListenConfig
	config.SetMultipathTCP(false)
	ln, err := config.Listen(t.Context(), "tcp", link.ListenAddr)
	check(t, err)
	return ln
}

func acceptConnect(c *wiretest.Conn) {
	c.Head()
	c.Send("HTTP/1.1 200 OK\r\n\r\n")
}

// acceptSOCKS grants a SOCKS5 request for an IPv4 address, without credentials.
func acceptSOCKS(c *wiretest.Conn) {
	io.CopyN(io.Discard, c.R, 3)
	c.Send("\x05\x00")
	io.CopyN(io.Discard, c.R, 10)
	c.Send("\x05\x00\x00\x01\x00\x00\x00\x00\x00\x00")
}

func TestAProxiedRouteGivesMaybe(t *testing.T) {
	t.Parallel()
	for name, route := range map[string]struct {
		scheme   string
		protocol protocol
		greet    func(*wiretest.Conn)
	}{
		"forward":      {"http", plain, noGreeting},
		"tunnel":       {"http", tls13, acceptConnect},
		"SOCKS, plain": {"socks5", plain, acceptSOCKS},
		"SOCKS, TLS":   {"socks5", tls12, acceptSOCKS},
	} {
		parallel(t, name, func(t *testing.T) {
			expectMaybe(t, scenario{
				setting: setting{route.protocol, small, true},
				server:  closesFirst,
				relay:   goRelay(route.greet, (*net.TCPConn).Close),
				config: func(c *silkpool.Config, link *slowwire.Link) {
					c.Proxy = http.ProxyURL(&url.URL{Scheme: route.scheme, Host: link.DialAddr})
				},
			})
		})
	}
}
