//go:build linux

package idlerace_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/silkpool/silkpool/internal/test/daemon"
	"github.com/silkpool/silkpool/internal/test/slowwire"
	"github.com/silkpool/silkpool/internal/test/wiretest"
)

// relay listens on the link, and passes each connection to the listener it returns.
type relay func(*testing.T, *slowwire.Link) net.Listener

// goRelay makes a relay that runs greet on each connection, and then copies both
// ways. When the server's direction ends, it calls passEnd on the client's socket.
func goRelay(greet func(*wiretest.Conn), passEnd func(*net.TCPConn) error) relay {
	return func(t *testing.T, link *slowwire.Link) net.Listener {
		backend := wiretest.Listen(t)
		wiretest.ServeOn(t, listen(t, link.ListenAddr), nil, func(client *wiretest.Conn) {
			greet(client)
			server, err := net.DialTimeout("tcp", backend.Addr().String(), patience)
			if err != nil {
				t.Error(err)
				return
			}
			defer server.Close()
			defer context.AfterFunc(t.Context(), func() { server.Close() })()
			ended := make(chan struct{})
			go func() {
				defer close(ended)
				io.Copy(client, server)
				passEnd(client.Raw.(*net.TCPConn))
			}()
			io.Copy(server, client)
			server.(*net.TCPConn).CloseWrite()
			<-ended
		})
		return backend
	}
}

func noGreeting(*wiretest.Conn) {}

const haproxyConfig = `
global
	maxconn 16
	nbthread 1
defaults
	mode tcp
	timeout connect 30s
	timeout client 30s
	timeout server 30s
listen relay
	bind %s
	server origin %s
	%s
frontend ready
	bind %s
`

// haproxy makes a relay of haproxy in tcp mode, with more directives.
func haproxy(directives string) relay {
	return func(t *testing.T, link *slowwire.Link) net.Listener {
		backend := wiretest.Listen(t)
		// Probing the relay's own address would use up the server's first connection.
		_, port, _ := net.SplitHostPort(link.ListenAddr)
		ready := net.JoinHostPort("127.0.0.1", port)
		config := fmt.Sprintf(haproxyConfig, link.ListenAddr, backend.Addr(), directives, ready)
		dir := t.TempDir()
		check(t, os.WriteFile(filepath.Join(dir, "relay.conf"), []byte(config), 0o600))
		stop, err := daemon.Start(dir, ready, "haproxy", "-db", "-f", "relay.conf")
		if errors.Is(err, exec.ErrNotFound) && os.Getenv("SILKPOOL_NO_SKIP") == "" {
			t.Skipf("install the program to run this test: %v", err)
		}
		check(t, err)
		t.Cleanup(stop)
		return backend
	}
}

func TestAServerBehindARelayIsNeverClearedWrongly(t *testing.T) {
	t.Parallel()
	relays := map[string]relay{
		"half-closing relay": goRelay(noGreeting, (*net.TCPConn).CloseWrite),
		"closing relay":      goRelay(noGreeting, (*net.TCPConn).Close),
		"haproxy":            haproxy(""),
	}
	for relayName, relay := range relays {
		for _, name := range []string{"reads all, closes", "reads the start, resets", "half-closes, reads on"} {
			parallel(t, relayName+","+name, func(t *testing.T) {
				inEverySetting(t, func(t *testing.T, in setting) {
					if o := (scenario{setting: in, server: readers[name], relay: relay}).run(t); o.unprocessed && o.saw {
						t.Errorf("%v; that is a double charge", o)
					}
				})
			})
		}
	}
}

func TestACrossingCloseIsProvedThroughARelayThatClosesToo(t *testing.T) {
	t.Parallel()
	inEveryProtocol(t, func(t *testing.T, in setting) {
		expectProved(t, scenario{setting: in, server: closesFirst, relay: goRelay(noGreeting, (*net.TCPConn).Close)})
	})
}
