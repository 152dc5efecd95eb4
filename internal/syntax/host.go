package syntax

import (
	"unicode/utf8"

	"golang.org/x/net/idna"
)

// ASCIIHost returns the IDNA form of an international name. Any other name, and one
// that has no such form, comes back as it is.
func ASCIIHost(name string) string {
	for i := range len(name) {
		if name[i] < utf8.RuneSelf {
			continue
		}
		if encoded, err := idna.Lookup.ToASCII(name); err == nil {
			return encoded
		}
		break
	}
	return name
}

// IsPlainHost reports whether name has only ASCII letters, digits, dots, hyphens and
// underscores, and so means the same to every URL parser.
func IsPlainHost(name string) bool {
	for i := range len(name) {
		switch c := name[i]; {
		case 'a' <= c && c <= 'z', 'A' <= c && c <= 'Z', '0' <= c && c <= '9', c == '.', c == '-', c == '_':
		default:
			return false
		}
	}
	return name != ""
}
