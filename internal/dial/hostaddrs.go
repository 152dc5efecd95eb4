package dial

import (
	"encoding/binary"
	"net/netip"
	"strconv"
	"strings"

	"github.com/silkpool/silkpool/internal/syntax"
)

// hostAddrs returns every address that someone else's resolver may read host as,
// without a lookup; none if host is a name. The host is in lower-case ASCII, without
// brackets. ok is false if it is neither plainly a name nor plainly an address.
func hostAddrs(host string) (addrs []netip.Addr, ok bool) {
	if strings.Contains(host, ":") {
		// A zone means something only on one machine.
		ip, err := netip.ParseAddr(host)
		if err != nil || ip.Zone() != "" {
			return nil, false
		}
		return []netip.Addr{ip}, true
	}
	host = strings.TrimRight(host, ".")
	last := host[strings.LastIndexByte(host, '.')+1:]
	switch {
	case !syntax.IsPlainHost(host), strings.HasPrefix(last, "xn--") && strings.HasSuffix(last, "-"): // "xn--1-" decodes to "1"
		return nil, false
	case !isNumber(last):
		return nil, true
	}
	ip, ok := parseIPv4(host, 8)
	if !ok {
		return nil, false
	}
	// Most resolvers take a leading zero for octal, but not all.
	if decimal, ok := parseIPv4(host, 10); ok && decimal != ip {
		return []netip.Addr{ip, decimal}, true
	}
	return []netip.Addr{ip}, true
}

func isNumber(label string) bool {
	if digits, hex := strings.CutPrefix(label, "0x"); hex {
		return strings.Trim(digits, "0123456789abcdef") == ""
	}
	return strings.Trim(label, "0123456789") == ""
}

// parseIPv4 reads one to four numbers, of which the last fills the bytes that
// are left. A number with a leading zero is read in zeroBase.
func parseIPv4(host string, zeroBase int) (netip.Addr, bool) {
	var ip uint64
	for left := 32; left > 0; left -= 8 {
		digits, rest, more := strings.Cut(host, ".")
		base, bits := 10, left
		if more {
			bits = 8
		}
		if hex, ok := strings.CutPrefix(digits, "0x"); ok {
			base, digits = 16, "0"+hex
		} else if strings.HasPrefix(digits, "0") {
			base = zeroBase
		}
		n, err := strconv.ParseUint(digits, base, bits)
		if err != nil {
			break
		}
		ip, host = ip<<bits|n, rest
		if !more {
			return netip.AddrFrom4([4]byte(binary.BigEndian.AppendUint32(nil, uint32(ip)))), true
		}
	}
	return netip.Addr{}, false
}
