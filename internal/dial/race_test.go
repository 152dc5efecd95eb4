package dial

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// scriptedNet plays addresses that connect, refuse or stay silent, and keeps a
// timeline of what was asked of them.
type scriptedNet struct {
	began  time.Time
	script []string // for each port: "silent", "denied", or "up" or "down" and a delay

	mu       sync.Mutex
	timeline []string
	open     int
	most     int
}

func (n *scriptedNet) note(event string, port uint16, opens int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.open += opens
	n.most = max(n.most, n.open)
	if event != "" {
		n.timeline = append(n.timeline, fmt.Sprintf("%s%d@%d", event, port, time.Since(n.began).Milliseconds()))
	}
}

type scriptedConn struct {
	net.Conn
	port  uint16
	close func()
}

func (c scriptedConn) Close() error { c.close(); return nil }

func (n *scriptedNet) connect(ctx context.Context, addr netip.AddrPort) (net.Conn, error) {
	port := addr.Port()
	n.note("+", port, 1)
	fate, after, _ := strings.Cut(n.script[port], " ")
	delay, _ := time.ParseDuration(after)
	if fate == "silent" {
		delay = time.Hour
	}
	select {
	case <-ctx.Done():
		n.note("-", port, -1)
		return nil, fmt.Errorf("gave up %d", port)
	case <-time.After(delay):
	}
	if fate == "down" {
		n.note("", port, -1)
		return nil, fmt.Errorf("refused %d", port)
	}
	return scriptedConn{port: port, close: sync.OnceFunc(func() { n.note("", port, -1) })}, nil
}

func TestEveryAddressGetsItsTurn(t *testing.T) {
	for _, c := range []struct{ name, script, timeline, result string }{
		{"the first is quick", "up 249ms,up", "+0@0", "won 0"},
		{"the first is silent", "silent,up 1ms", "+0@0 +1@250 -0@251", "won 1"},
		{"a failure starts the next at once", "down 10ms,down 10ms,up", "+0@0 +1@10 +2@20", "won 2"},
		{"the later gives way", "silent,silent,silent,up 1ms", "+0@0 +1@250 -1@500 +2@500 -2@750 +3@750 -0@751", "won 3"},
		{"a slow first still wins", "up 600ms,silent,silent", "+0@0 +1@250 -1@500 +2@500 -2@600", "won 0"},
		{"the last never gives way", "silent,up 900ms", "+0@0 +1@250 -0@1150", "won 1"},
		{"the later becomes the earlier", "down 300ms,up 700ms,silent,silent", "+0@0 +1@250 +2@300 -2@550 +3@550 -3@950", "won 1"},
		{"nothing gives way to a denied address", "silent,up 400ms,denied", "+0@0 +1@250 -0@650", "won 1"},
		{"a denial takes no time", "denied,denied,up", "+2@0", "won 2"},
		{"the earliest address gives the error", "down 400ms,down", "+0@0 +1@250", "refused 0"},
		{"a real error outranks a denial", "denied,down,denied", "+1@0", "refused 1"},
		{"giving way is no error", "denied,down 900ms,silent,down", "+1@0 +2@250 -2@500 +3@500 +2@500 -2@2000", "refused 1"},
		{"one that gave way is tried again", "silent,up 300ms,down", "+0@0 +1@250 -1@500 +2@500 +1@500 -0@800", "won 1"},
		{"all are denied", "denied,denied", "", "silkpool: address 127.0.0.1:0 denied by Config.AllowAddr"},
		{"the context ends", "denied,silent", "+1@0 -1@2000", "gave up 1"},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				n := &scriptedNet{began: time.Now(), script: strings.Split(c.script, ",")}
				r := race{connect: n.connect, guard: func(a netip.AddrPort) bool { return n.script[a.Port()] != "denied" }}
				for port := range n.script {
					r.waiting = append(r.waiting, netip.AddrPortFrom(netip.MustParseAddr("127.0.0.1"), uint16(port)))
				}
				ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
				defer cancel()
				conn, err := r.run(ctx)
				if err == nil {
					if synctest.Wait(); n.open != 1 {
						t.Errorf("%d sockets are open beside the winner", n.open-1)
					}
					conn.Close()
					err = fmt.Errorf("won %d", conn.(scriptedConn).port)
				}
				if got := strings.Join(n.timeline, " "); got != c.timeline || err.Error() != c.result || n.open != 0 || n.most > 2 {
					t.Errorf("%q: %v, with %d open and %d at most", got, err, n.open, n.most)
				}
			})
		})
	}
}

func TestAnAddressThatConnectsSecondIsClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := &scriptedNet{script: []string{"up 300ms", "up 100ms"}}
		r := race{
			waiting: []netip.AddrPort{netip.MustParseAddrPort("127.0.0.1:0"), netip.MustParseAddrPort("127.0.0.1:1")},
			connect: func(ctx context.Context, addr netip.AddrPort) (net.Conn, error) {
				return n.connect(context.WithoutCancel(ctx), addr)
			},
		}
		if _, err := r.run(t.Context()); err != nil || n.open != 1 {
			t.Errorf("%v, with %d open", err, n.open)
		}
	})
}

func TestASocketIsClosedWhileTheGuardBlocks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := &scriptedNet{script: []string{"up 300ms", "up"}}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		r := race{
			waiting: []netip.AddrPort{netip.MustParseAddrPort("127.0.0.1:0"), netip.MustParseAddrPort("127.0.0.1:1")},
			connect: n.connect,
			guard: func(addr netip.AddrPort) bool {
				if addr.Port() == 0 {
					return true
				}
				<-ctx.Done()
				if synctest.Wait(); n.open != 0 {
					t.Error("the first address's socket is still open")
				}
				return false
			},
		}
		if _, err := r.run(ctx); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
	})
}

func TestFamiliesAlternate(t *testing.T) {
	parse := func(list string) (addrs []netip.AddrPort) {
		for _, name := range strings.Fields(list) {
			host := map[byte]string{'4': "127.0.0.1:", '6': "[::1]:"}[name[0]]
			addrs = append(addrs, netip.MustParseAddrPort(host+name))
		}
		return addrs
	}
	for given, want := range map[string]string{
		"61 62 63 41 42": "61 41 62 42 63",
		"41 61 62 63":    "41 61 62 63",
		"41 42 43 61":    "41 61 42 43",
		"41 42":          "41 42",
	} {
		if got := alternateFamilies(parse(given)); !slices.Equal(got, parse(want)) {
			t.Errorf("%s became %v", given, got)
		}
	}
}
