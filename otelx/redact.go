package otelx

import (
	"net/url"
	"slices"
	"strings"

	"github.com/silkpool/silkpool/internal/observe"
)

const redacted = "REDACTED"

// redactor writes url.full. It copies the parts known to be safe, so userinfo
// and the fragment never appear.
type redactor struct {
	originOnly bool
	keep       []string // the query parameters whose values may be shown
}

func (r *redactor) full(u *url.URL) string {
	// Without "//", as in "user:password@host", even the scheme may be a credential.
	if u == nil || u.Host == "" {
		return redacted
	}
	var buf [256]byte
	text := append(append(append(buf[:0], u.Scheme...), "://"...), u.Host...)
	if !r.originOnly {
		text = r.appendQuery(append(text, observe.PathOf(u)...), u.RawQuery)
	}
	return exportable(string(text))
}

func (r *redactor) appendQuery(text []byte, query string) []byte {
	if query == "" {
		return text
	}
	separator := byte('?')
	for pair := range strings.SplitSeq(query, "&") {
		text, separator = append(text, separator), '&'
		name, value, _ := strings.Cut(pair, "=")
		switch {
		case pair == "", slices.Contains(r.keep, name) && !strings.Contains(value, ";"):
			text = append(text, pair...)
		case strings.Trim(value, "=") == "":
			// What looks like a name alone may be a token, with base64's padding.
			text = append(text, redacted...)
		default:
			text = append(append(text, name...), "="+redacted...)
		}
	}
	return text
}
