package slowwire

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/silkpool/silkpool/internal/test/wait"
)

const (
	roundTrip = 20 * time.Millisecond
	patience  = 30 * time.Second
)

func TestMain(m *testing.M) { RunTests(m) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// connect returns both ends of a connection over link.
func connect(t *testing.T, link *Link) (client, server net.Conn) {
	t.Helper()
	ln, err := net.Listen("tcp", link.ListenAddr)
	check(t, err)
	defer ln.Close()
	client, err = net.DialTimeout("tcp", link.DialAddr, patience)
	check(t, err)
	t.Cleanup(func() { client.Close() })
	check(t, ln.(*net.TCPListener).SetDeadline(time.Now().Add(patience)))
	server, err = ln.Accept()
	check(t, err)
	t.Cleanup(func() { server.Close() })
	deadline := time.Now().Add(patience)
	check(t, errors.Join(client.SetDeadline(deadline), server.SetDeadline(deadline)))
	return client, server
}

func pass(t *testing.T, from, to net.Conn) {
	t.Helper()
	_, err := from.Write([]byte{1})
	check(t, err)
	_, err = to.Read(make([]byte, 1))
	check(t, err)
}

// expectSilence fails if anything reaches c within several round trips.
func expectSilence(t *testing.T, c net.Conn) {
	t.Helper()
	c.SetReadDeadline(time.Now().Add(4 * roundTrip))
	if n, err := c.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("read gave %d, %v; want nothing to arrive", n, err)
	}
	c.SetReadDeadline(time.Now().Add(patience))
}

func TestAnEchoTakesTheRoundTrip(t *testing.T) {
	client, server := connect(t, TestLink(t, roundTrip))
	echo := func() time.Duration {
		start := time.Now()
		pass(t, client, server)
		pass(t, server, client)
		return time.Since(start)
	}
	// A busy machine only adds time, so the quickest is the true one.
	quickest, giveUp := echo(), time.Now().Add(patience/2)
	for n := 1; n < 20 || quickest >= 2*roundTrip && time.Now().Before(giveUp); n++ {
		quickest = min(quickest, echo())
	}
	if quickest < roundTrip || quickest >= 2*roundTrip {
		t.Errorf("the quickest echo took %v, want about %v", quickest, roundTrip)
	}
}

func TestALongStreamArrivesIntact(t *testing.T) {
	client, server := connect(t, TestLink(t, roundTrip))
	sent := make([]byte, 1<<20)
	rand.Read(sent)
	go func() {
		client.Write(sent)
		client.Close()
	}()
	if got, err := io.ReadAll(server); err != nil || !bytes.Equal(got, sent) {
		t.Errorf("got %d bytes and %v, want the %d that were sent", len(got), err, len(sent))
	}
}

func TestAHeldCloseArrivesOnlyOnceTheClientSends(t *testing.T) {
	link := TestLink(t, roundTrip)
	client, server := connect(t, link)
	held := link.Hold()
	server.Close()
	wait.Receive(t, held)
	expectSilence(t, client)
	_, err := client.Write([]byte{1})
	check(t, err)
	if _, err := client.Read(make([]byte, 1)); err != io.EOF {
		t.Errorf("read gave %v, want EOF", err)
	}
}

func TestARetransmissionDoesNotEndAHold(t *testing.T) {
	link := TestLink(t, roundTrip)
	client, server := connect(t, link)
	link.Lose(func(Segment) bool { return true })
	pass(t, client, server)
	held := link.Hold()
	awaitRetransmission(t, client)
	link.Lose(nil)
	server.Close()
	wait.Receive(t, held)
	expectSilence(t, client)
}

// awaitRetransmission polls, since the kernel gives no event for it.
func awaitRetransmission(t *testing.T, c net.Conn) {
	t.Helper()
	raw, err := c.(*net.TCPConn).SyscallConn()
	check(t, err)
	count := func() uint32 {
		var info *unix.TCPInfo
		check(t, raw.Control(func(fd uintptr) { info, err = unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO) }))
		check(t, err)
		return info.Total_retrans
	}
	before, giveUp := count(), time.Now().Add(patience)
	for count() == before {
		if time.Now().After(giveUp) {
			t.Fatal("gave up waiting for a retransmission")
		}
		time.Sleep(roundTrip)
	}
}

func TestLoseDropsOnlyTheServersSegments(t *testing.T) {
	link := TestLink(t, roundTrip)
	client, server := connect(t, link)
	link.Lose(func(s Segment) bool { return s.Payload > 0 })
	pass(t, client, server)
	_, err := server.Write([]byte{1})
	check(t, err)
	expectSilence(t, client)
	link.Lose(nil)
	_, err = client.Read(make([]byte, 1)) // TCP sends it again
	check(t, err)
}

func TestNoDeviceLeadsOutOfTheNamespace(t *testing.T) {
	TestWire(t)
	devices, err := net.Interfaces()
	check(t, err)
	var up []string
	for _, device := range devices {
		if device.Flags&net.FlagUp != 0 {
			up = append(up, device.Name)
		}
	}
	if want := []string{"lo", tunName}; !slices.Equal(up, want) {
		t.Errorf("the devices that are up are %q, want %q", up, want)
	}
}

func TestANetworkInUseIsLeftAlone(t *testing.T) {
	TestWire(t)
	if second, err := Enter(); err == nil {
		second.Close()
		t.Error("Enter set up a network that was already in use")
	}
}
