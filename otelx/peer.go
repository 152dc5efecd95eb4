package otelx

import (
	"net"
	"net/netip"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.37.0"
)

const maxCachedPeers = 256

// peers caches the text of IP addresses, so that each span need not format one.
type peers struct{ text cache[netip.Addr, string] }

func (p *peers) appendTo(attrs []attribute.KeyValue, peer net.Addr) []attribute.KeyValue {
	switch peer := peer.(type) {
	case *net.TCPAddr:
		ip, _ := netip.AddrFromSlice(peer.IP)
		return append(attrs, semconv.NetworkPeerAddress(p.text.get(ip, peer.IP.String)), semconv.NetworkPeerPort(peer.Port))
	case *net.UnixAddr:
		return append(attrs, semconv.NetworkPeerAddress(peer.Name))
	}
	return attrs
}
