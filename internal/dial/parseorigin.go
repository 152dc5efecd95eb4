package dial

import (
	"errors"
	"net/netip"
	"net/url"
	"strconv"
	"strings"

	"github.com/silkpool/silkpool/internal/syntax"
)

// ParseOrigin reads a key of Config.Origins. Its errors repeat nothing of text,
// which may be a whole URL with a secret in it.
func ParseOrigin(text string) (Origin, error) {
	scheme, authority, ok := strings.Cut(text, "://")
	scheme = strings.ToLower(scheme)
	if !ok || scheme != "http" && scheme != "https" {
		return Origin{}, notAnOrigin("does not begin with http:// or https://")
	}
	if i := strings.IndexAny(authority, "@/?#*"); i >= 0 {
		part := map[byte]string{'@': "userinfo", '/': "a path", '?': "a query", '#': "a fragment", '*': "a wildcard"}[authority[i]]
		return Origin{}, notAnOrigin("has " + part)
	}
	u, err := url.Parse(scheme + "://" + authority)
	if err != nil {
		return Origin{}, notAnOrigin("has a malformed host or port")
	}
	o := OriginOf(u)
	if port, err := strconv.ParseUint(o.Port, 10, 16); err != nil || port == 0 || strings.HasSuffix(authority, ":") {
		return Origin{}, notAnOrigin("has a port that is not 1 to 65535")
	}
	if o.Host == "" {
		return Origin{}, notAnOrigin("has no host")
	}
	if _, err := netip.ParseAddr(o.Host); !syntax.IsPlainHost(o.Host) && (err != nil || authority[0] != '[') {
		return Origin{}, notAnOrigin("has a malformed host")
	}
	return o, nil
}

func notAnOrigin(fault string) error {
	return errors.New(fault + `, want a scheme, a host and an optional port, such as "https://example.com:8443"`)
}
