package dial

import (
	"net/netip"
	"slices"
)

// IsPublic is silkpool.PublicAddr.
func IsPublic(ap netip.AddrPort) bool {
	ip := ap.Addr()
	if !ip.IsValid() || ip.Zone() != "" {
		return false
	}
	ip = embeddedIPv4(ip)
	if ip.Is6() && !globalUnicast.Contains(ip) {
		return false
	}
	return !within(unreachable, ip) || within(reachableAnyway, ip)
}

func embeddedIPv4(ip netip.Addr) netip.Addr {
	b := ip.As16()
	switch {
	case nat64.Contains(ip):
		return netip.AddrFrom4([4]byte(b[12:]))
	case sixToFour.Contains(ip):
		return netip.AddrFrom4([4]byte(b[2:]))
	}
	return ip.Unmap()
}

var (
	nat64     = netip.MustParsePrefix("64:ff9b::/96")
	sixToFour = netip.MustParsePrefix("2002::/16")
	// Loopback, local, multicast, discard and SRv6 addresses all lie outside this.
	globalUnicast = netip.MustParsePrefix("2000::/3")

	unreachable = prefixes(
		"0.0.0.0/8",        // this network
		"10.0.0.0/8",       // private
		"100.64.0.0/10",    // shared by carriers
		"127.0.0.0/8",      // loopback
		"168.63.129.16/32", // Azure's host agent, which IANA lists as public
		"169.254.0.0/16",   // link-local, where cloud metadata lives
		"172.16.0.0/12",    // private
		"192.0.0.0/24",     // IETF protocol assignments
		"192.0.2.0/24",     // documentation
		"192.88.99.0/24",   // former 6to4 relays
		"192.168.0.0/16",   // private
		"198.18.0.0/15",    // benchmarking
		"198.51.100.0/24",  // documentation
		"203.0.113.0/24",   // documentation
		"224.0.0.0/4",      // multicast
		"240.0.0.0/4",      // reserved, and broadcast
		"2001::/23",        // IETF protocol assignments, Teredo among them
		"2001:db8::/32",    // documentation
		"3fff::/20",        // documentation
	)
	reachableAnyway = prefixes(
		"192.0.0.9/32",    // PCP anycast
		"192.0.0.10/32",   // TURN anycast
		"2001:1::1/128",   // PCP anycast
		"2001:1::2/128",   // TURN anycast
		"2001:1::3/128",   // DNS-SD registration anycast
		"2001:3::/32",     // AMT
		"2001:4:112::/48", // AS112
		"2001:20::/28",    // ORCHIDv2
		"2001:30::/28",    // drone entity tags
	)
)

func prefixes(texts ...string) (list []netip.Prefix) {
	for _, text := range texts {
		list = append(list, netip.MustParsePrefix(text))
	}
	return list
}

func within(list []netip.Prefix, ip netip.Addr) bool {
	return slices.ContainsFunc(list, func(p netip.Prefix) bool { return p.Contains(ip) })
}
