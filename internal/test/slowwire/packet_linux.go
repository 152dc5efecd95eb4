package slowwire

import (
	"encoding/binary"
	"net/netip"

	"golang.org/x/sys/unix"
)

// Segment describes a TCP packet.
type Segment struct {
	SYN, FIN, RST bool
	Payload       int    // in bytes
	Ack           uint32 // the acknowledgement number
}

// BareAck reports whether the segment only acknowledges.
func (s Segment) BareAck() bool { return s == Segment{Ack: s.Ack} }

// packet is a TCP packet over IPv4, as the kernel wrote it.
type packet []byte

// isTCP4 tells packets from the kernel's other traffic, such as IPv6 discovery.
func isTCP4(raw []byte) bool {
	const shortestHeaders = 40
	return len(raw) >= shortestHeaders && raw[0]>>4 == 4 && raw[9] == unix.IPPROTO_TCP
}

func (p packet) tcp() []byte { return p[4*int(p[0]&0x0f):] }

func (p packet) destination() netip.Addr { return netip.AddrFrom4([4]byte(p[16:20])) }

func (p packet) sourcePort() uint16 { return binary.BigEndian.Uint16(p.tcp()) }

func (p packet) sequence() uint32 { return binary.BigEndian.Uint32(p.tcp()[4:]) }

func (p packet) segment() Segment {
	const fin, syn, rst = 1, 2, 4
	tcp := p.tcp()
	flags := tcp[13]
	return Segment{
		SYN: flags&syn != 0, FIN: flags&fin != 0, RST: flags&rst != 0,
		Payload: len(tcp) - 4*int(tcp[12]>>4), Ack: binary.BigEndian.Uint32(tcp[8:]),
	}
}

// swapAddresses sends the packet back. The checksums are sums, so they still hold.
func (p packet) swapAddresses() {
	source := [4]byte(p[12:16])
	copy(p[12:16], p[16:20])
	copy(p[16:20], source[:])
}
