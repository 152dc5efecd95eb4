package dial

import (
	"cmp"
	"net/http"
	"net/url"
	"strings"
)

// checkForwarded checks every host that a forwarded request names. The proxy
// goes where the request line or the Host field says, which need not be the
// URL's origin. That origin is left to Connect.
func (g guard) checkForwarded(req *http.Request, origin Origin) error {
	if g == nil {
		return nil
	}
	u := req.URL
	named := append(make([]url.URL, 0, 2), url.URL{Scheme: "http", Host: cmp.Or(req.Host, u.Host)})
	switch {
	case u.Opaque == "":
		if !pathEndsHost(u) {
			return errUncheckable
		}
	case req.Method == http.MethodConnect:
		named = append(named, url.URL{Scheme: "http", Host: u.Opaque})
		if u.Path != "" { // the query is then sent too
			return errUncheckable
		}
	default:
		target := u.RequestURI()
		if scheme, rest, _ := strings.Cut(target, "://"); scheme == "http" || scheme == "https" {
			// Some proxies end the host at nothing but a slash.
			host, _, _ := strings.Cut(rest, "/")
			named = append(named, url.URL{Scheme: scheme, Host: host})
		} else if target != "*" && target[0] != '/' || hasHostField(req.Header) {
			return errUncheckable
		}
	}
	for _, dest := range named {
		if err := g.checkNamed(dest, origin); err != nil {
			return err
		}
		// Proxies differ on the port of a CONNECT that gives none.
		if req.Method == http.MethodConnect && dest.Port() == "" {
			dest.Scheme = "https"
			if err := g.checkNamed(dest, origin); err != nil {
				return err
			}
		}
	}
	return nil
}

func (g guard) checkNamed(dest url.URL, origin Origin) error {
	named := OriginOf(&dest)
	switch {
	case strings.Contains(named.Host, ":") && dest.Host[0] != '[':
		return errUncheckable // its last group may be a port, or may not
	case named == origin:
		return nil
	}
	return g.checkProxied(named)
}

// pathEndsHost reports whether the path can follow the host in a request line
// without becoming part of it, as "@127.0.0.1/" would.
func pathEndsHost(u *url.URL) bool {
	path := u.Path
	if u.RawPath != "" {
		path = u.EscapedPath()
	}
	return path == "" || path[0] == '/' || path == "*" && u.RawQuery == ""
}

// hasHostField reports whether h would add a second Host field. Only the
// canonical key is left out when a request is written.
func hasHostField(h http.Header) bool {
	for name := range h {
		if name != "Host" && strings.EqualFold(name, "Host") {
			return true
		}
	}
	return false
}
