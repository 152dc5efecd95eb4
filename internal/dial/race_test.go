package dial

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/silkpool/silkpool/internal/test/wait"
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
	outcome, after, _ := strings.Cut(n.script[port], " ")
	delay, _ := time.ParseDuration(after)
	if outcome == "silent" {
		delay = time.Hour
	}
	if wait.Delay(ctx, delay) != nil {
		n.note("-", port, -1)
		return nil, fmt.Errorf("gave up %d", port)
	}
	if outcome == "down" {
		n.note("", port, -1)
		return nil, os.NewSyscallError("connect", fmt.Errorf("refused %d", port))
	}
	return scriptedConn{port: port, close: sync.OnceFunc(func() { n.note("", port, -1) })}, nil
}

func loopback(port int) netip.AddrPort {
	return netip.AddrPortFrom(netip.MustParseAddr("127.0.0.1"), uint16(port))
}

// race returns a race over the script, and the addresses to run it with.
func (n *scriptedNet) race() (r *race, addrs []netip.AddrPort) {
	for port := range n.script {
		addrs = append(addrs, loopback(port))
	}
	allowed := func(a netip.AddrPort) bool { return n.script[a.Port()] != "denied" }
	return &race{connect: n.connect, guard: allowed, pending: &pendingAddrs{history: new(History)}}, addrs
}

func TestEveryAddressIsTried(t *testing.T) {
	eightSilent := strings.Repeat("silent,", 8)
	const eightStarts = "+0@0 +1@250 +2@500 +3@750 +4@1000 +5@1250 +6@1500 +7@1750"
	for _, c := range []struct{ name, script, timeline, result, failed string }{
		{"the first is quick", "up 249ms,up", "+0@0", "won 0", ""},
		{"the first is silent", "silent,up 1ms", "+0@0 +1@250", "won 1", "0"},
		{"a failure starts the next at once", "down 10ms,down 10ms,up", "+0@0 +1@10 +2@20", "won 2", "0 1"},
		{"earlier dials go on", "silent,up 600ms,silent", "+0@0 +1@250 +2@500", "won 1", "0 1 2"},
		{"losing early is no failure", "up 600ms,silent,silent", "+0@0 +1@250 +2@500", "won 0", "0 1"},
		{"an older failure starts the next too", "down 300ms,silent,up 210ms", "+0@0 +1@250 +2@300", "won 2", "0 1"},
		{"a ninth ends the second oldest", eightSilent + "silent,up 1ms", eightStarts + " -1@2000 +8@2000 -2@2250 +9@2250", "won 9", "0 1 2 3 4 5 6 7 8"},
		{"none is tried twice", eightSilent + "down 1ms", eightStarts + " -1@2000 +8@2000", "gave up 0", "0 1 2 3 4 5 6 7 8"},
		{"a denied ninth ends nothing", eightSilent + "denied", eightStarts, "gave up 0", "0 1 2 3 4 5 6 7"},
		{"a denial takes no time", "denied,denied,up", "+2@0", "won 2", ""},
		{"the earliest address gives the error", "down 400ms,down", "+0@0 +1@250", "connect: refused 0", "1 0"},
		{"a real error outranks a denial", "denied,down,denied", "+1@0", "connect: refused 1", "1"},
		{"all are denied", "denied,denied", "", "silkpool: address 127.0.0.1:0 denied by Config.AllowAddr", ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				n := &scriptedNet{began: time.Now(), script: strings.Split(c.script, ",")}
				r, addrs := n.race()
				ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
				defer cancel()
				conn, addr, err := r.run(ctx, addrs)
				synctest.Wait()
				if err == nil {
					if n.open != 1 || addr.Port() != conn.(scriptedConn).port {
						t.Errorf("%v won, and %d sockets are open", addr, n.open)
					}
					conn.Close()
					err = fmt.Errorf("won %d", addr.Port())
				}
				// The dials that end with the race do so in any order.
				end := fmt.Sprint("@", time.Since(n.began).Milliseconds())
				events := slices.DeleteFunc(n.timeline, func(e string) bool { return e[0] == '-' && strings.HasSuffix(e, end) })
				if got := strings.Join(events, " "); got != c.timeline || err.Error() != c.result || n.open != 0 || n.most > 8 {
					t.Errorf("%q: %v, with %d open and %d at most", got, err, n.open, n.most)
				}
				if got := failedPorts(r.pending.history); got != c.failed {
					t.Errorf("failed: %q, want %q", got, c.failed)
				}
			})
		})
	}
}

func TestAnAddressThatConnectsSecondIsClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := &scriptedNet{script: []string{"up 300ms", "up 100ms"}}
		r, addrs := n.race()
		r.connect = func(ctx context.Context, addr netip.AddrPort) (net.Conn, error) {
			return n.connect(context.WithoutCancel(ctx), addr)
		}
		_, _, err := r.run(t.Context(), addrs)
		time.Sleep(50 * time.Millisecond) // until the second connects
		synctest.Wait()
		if err != nil || n.open != 1 {
			t.Errorf("%v, with %d open", err, n.open)
		}
	})
}

func TestASocketIsClosedWhileTheGuardBlocks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := &scriptedNet{script: []string{"up 300ms", "up"}}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		r, addrs := n.race()
		r.guard = func(addr netip.AddrPort) bool {
			if addr.Port() == 0 {
				return true
			}
			<-ctx.Done()
			synctest.Wait()
			if n.open != 0 {
				t.Error("the first address's socket is still open")
			}
			return false
		}
		if _, _, err := r.run(ctx, addrs); !errors.Is(err, context.DeadlineExceeded) {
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
