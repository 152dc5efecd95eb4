package slowwire

import (
	"net/netip"
	"sync"
)

// Link is the path between one server and its clients. It is safe for
// concurrent use. Hold and Lose act on all of its connections.
type Link struct {
	ListenAddr string // where the server must listen
	DialAddr   string // where clients find it

	wire *Wire
	far  netip.AddrPort
	line *delayLine

	mu   sync.Mutex
	hold *hold
	lose func(Segment) bool
	// sentUpTo is the sequence number after each client's latest data, by port.
	sentUpTo map[uint16]uint32
}

// hold is the server's packets that wait for a client to send.
type hold struct {
	packets   []packet
	noteClose func()
}

// Hold keeps back what the server sends until a client next sends new data, so
// that the two cross on the wire. The channel closes once a FIN or a reset is held.
func (l *Link) Hold() (closeHeld <-chan struct{}) {
	held := make(chan struct{})
	l.mu.Lock()
	defer l.mu.Unlock()
	l.release()
	l.hold = &hold{noteClose: sync.OnceFunc(func() { close(held) })}
	return held
}

// Lose drops from now on the server's segments that match. nil drops none.
func (l *Link) Lose(match func(Segment) bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lose = match
}

// Close cuts the link, and drops what is under way.
func (l *Link) Close() {
	l.wire.remove(l)
	l.line.stop()
}

func (l *Link) carry(p packet) {
	segment, fromClient := p.segment(), p.sourcePort() != l.far.Port()
	p.swapAddresses()
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case fromClient:
		l.line.add(p)
		if l.advances(p, segment) {
			l.release()
		}
	case l.lose != nil && l.lose(segment):
	case l.hold != nil:
		l.hold.packets = append(l.hold.packets, p)
		if segment.FIN || segment.RST {
			l.hold.noteClose()
		}
	default:
		l.line.add(p)
	}
}

// advances records a client's segment, and reports whether it has new data. A
// client sends old data again when the acknowledgement is late or held. The
// caller holds l.mu.
func (l *Link) advances(p packet, segment Segment) bool {
	port, end := p.sourcePort(), p.sequence()+uint32(segment.Payload)
	if segment.SYN {
		l.sentUpTo[port] = end + 1
		return false
	}
	if segment.Payload == 0 || int32(end-l.sentUpTo[port]) <= 0 { // sequence numbers wrap around
		return false
	}
	l.sentUpTo[port] = end
	return true
}

// release sends held packets on their way. The caller holds l.mu.
func (l *Link) release() {
	if l.hold == nil {
		return
	}
	for _, p := range l.hold.packets {
		l.line.add(p)
	}
	l.hold = nil
}
