package dial

import (
	"cmp"
	"net"
	"net/url"
	"strings"

	"github.com/silkpool/silkpool/internal/hostname"
)

// Origin is a scheme, a lower-case host in ASCII, and an effective port.
type Origin struct {
	Secure bool
	Host   string // an IPv6 literal has no brackets
	Port   string
}

// OriginOf returns the origin of an http or https URL.
func OriginOf(u *url.URL) Origin {
	o := Origin{Secure: u.Scheme == "https", Host: strings.ToLower(hostname.ASCII(u.Hostname())), Port: "80"}
	if port := u.Port(); port != "" {
		o.Port = cmp.Or(strings.TrimLeft(port, "0"), "0")
	} else if o.Secure {
		o.Port = "443"
	}
	return o
}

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
