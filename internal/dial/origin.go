package dial

import (
	"cmp"
	"net"
	"net/url"
	"strings"

	"github.com/silkpool/silkpool/internal/syntax"
)

// Origin is a scheme, a lower-case host in ASCII, and an effective port.
type Origin struct {
	Secure bool
	Host   string // an IPv6 literal has no brackets
	Port   string
}

// OriginOf returns the origin of an http or https URL.
func OriginOf(u *url.URL) Origin {
	host, port, ok := splitUsual(u.Host)
	if !ok {
		host, port = strings.ToLower(syntax.ASCIIHost(u.Hostname())), u.Port()
	}
	o := Origin{Secure: u.Scheme == "https", Host: host, Port: "80"}
	if port != "" {
		o.Port = cmp.Or(strings.TrimLeft(port, "0"), "0")
	} else if o.Secure {
		o.Port = "443"
	}
	return o
}

// splitUsual splits a host and port in one pass, if the host needs no conversion.
func splitUsual(authority string) (host, port string, ok bool) {
	i := 0
	for i < len(authority) && needsNoConversion[authority[i]] {
		i++
	}
	if i == len(authority) {
		return authority, "", true
	}
	host, port = authority[:i], authority[i+1:]
	for j := range len(port) {
		if port[j] < '0' || port[j] > '9' {
			return "", "", false
		}
	}
	return host, port, authority[i] == ':'
}

var needsNoConversion = func() (table [256]bool) {
	for _, c := range "abcdefghijklmnopqrstuvwxyz0123456789.-_" {
		table[c] = true
	}
	return table
}()

// Scheme returns "http" or "https".
func (o Origin) Scheme() string {
	if o.Secure {
		return "https"
	}
	return "http"
}

// String returns the form "https://example.com:443".
func (o Origin) String() string {
	if o.Host == "" && o.Port == "" {
		return ""
	}
	return o.Scheme() + "://" + net.JoinHostPort(o.Host, o.Port)
}
