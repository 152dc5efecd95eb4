package drainlink

import (
	"net/http"
	"slices"
	"strings"
	"unsafe"
)

// A response with no body has http.NoBody, which callers compare by identity
// and which can tell a drain nothing. Its verdict rides instead in which copy
// of the version text its Proto points to: free, and invisible to comparison.
var reusableProtos = [...]string{strings.Clone("HTTP/1.0"), strings.Clone("HTTP/1.1")}

// MarkReusable records that the connection of a bodiless HTTP/1.0 or HTTP/1.1
// response was kept.
func MarkReusable(resp *http.Response) {
	if i := slices.Index(reusableProtos[:], resp.Proto); i >= 0 {
		resp.Proto = reusableProtos[i]
	}
}

// MarkedReusable reports whether MarkReusable saw resp, or what it was copied from.
func MarkedReusable(resp *http.Response) bool {
	text := unsafe.StringData(resp.Proto)
	return text == unsafe.StringData(reusableProtos[0]) || text == unsafe.StringData(reusableProtos[1])
}
