package slowwire

import (
	"bytes"
	"fmt"
	"net/netip"
	"os"
	"sync"
	"time"
)

// network is our own address, within a range that is reserved for benchmarks.
// The addresses after it are the far ends of links.
var network = netip.MustParsePrefix("198.18.0.1/16")

// firstPort is far below the ports that the kernel picks for clients, so a
// link's port is always free and tells the server's packets from the client's.
const firstPort = 1024

// Wire carries the packets of all links. It is safe for concurrent use.
type Wire struct {
	device  *os.File
	stopped chan struct{}

	mu    sync.Mutex
	links map[netip.Addr]*Link
	next  netip.AddrPort // the far end of the next link
}

// Enter moves the program into a network of its own, by running it again there
// from the start. Call it once, before anything else. In the first process it
// returns only if the system forbids that, and the usual network is then still there.
func Enter() (*Wire, error) {
	if os.Getenv(insideVar) == "" {
		return nil, fmt.Errorf("slowwire: %w", runCopy())
	}
	device, err := setUpNetwork()
	if err != nil {
		return nil, fmt.Errorf("slowwire: %w", err)
	}
	w := &Wire{
		device:  device,
		stopped: make(chan struct{}),
		links:   map[netip.Addr]*Link{},
		next:    netip.AddrPortFrom(network.Addr().Next(), firstPort),
	}
	go w.route()
	return w, nil
}

// Close removes the device. Close the links first.
func (w *Wire) Close() {
	w.device.Close()
	<-w.stopped
}

// NewLink returns a path to one server that takes roundTrip there and back.
func (w *Wire) NewLink(roundTrip time.Duration) *Link {
	w.mu.Lock()
	defer w.mu.Unlock()
	far := w.next
	w.next = netip.AddrPortFrom(far.Addr().Next(), far.Port()+1)
	link := &Link{
		ListenAddr: netip.AddrPortFrom(network.Addr(), far.Port()).String(),
		DialAddr:   far.String(),
		wire:       w,
		far:        far,
		sentUpTo:   map[uint16]uint32{},
		line:       startDelayLine(w.device, roundTrip/2),
	}
	w.links[far.Addr()] = link
	return link
}

func (w *Wire) remove(link *Link) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.links, link.far.Addr())
}

// route hands each packet to its link. Client and server both send to the
// link's far address, since each sees the other there.
func (w *Wire) route() {
	defer close(w.stopped)
	buf := make([]byte, 1<<16)
	for {
		n, err := w.device.Read(buf)
		if err != nil {
			return
		}
		if !isTCP4(buf[:n]) {
			continue
		}
		p := packet(bytes.Clone(buf[:n]))
		w.mu.Lock()
		link := w.links[p.destination()]
		w.mu.Unlock()
		if link != nil {
			link.carry(p)
		}
	}
}
