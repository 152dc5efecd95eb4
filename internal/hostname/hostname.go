// Package hostname turns the host of a URL into the name to dial.
package hostname

import (
	"unicode/utf8"

	"golang.org/x/net/idna"
)

// ASCII returns the IDNA form of an international name. Any other name, and one
// that has no such form, comes back as it is.
func ASCII(name string) string {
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
