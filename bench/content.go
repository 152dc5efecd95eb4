package main

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"math/rand/v2"
)

// resource is something that the site serves.
type resource struct {
	path   string
	length int  // of the decoded body
	coded  bool // chunked or gzip
}

const (
	smallBody  = `{"id":48213,"name":"Test Login","email":"dev@example.com","active":true,"roles":["admin","billing"]}`
	firstEvent = "data: " + smallBody + "\n\n"
	ordersSize = 8 << 10
	apiSize    = 2500
)

var (
	apiReply      = resource{path: "/api", length: apiSize}
	slowAPIReply  = resource{path: "/slow", length: apiSize}
	smallJSON     = resource{path: "/small", length: len(smallBody)}
	manyHeaders   = resource{path: "/headers", length: len(smallBody)}
	uploadReceipt = resource{path: "/upload", length: len(smallBody)}
	chunkedJSON   = resource{path: "/chunked", length: ordersSize, coded: true}
	gzippedJSON   = resource{path: "/gzip", length: ordersSize, coded: true}
	largeFile     = resource{path: "/large", length: 1 << 20}
	eventStream   = resource{path: "/events", length: len(firstEvent), coded: true}
)

type field struct{ name, value string }

var uploadFields = []field{{"Content-Type", "application/octet-stream"}}

var apiRequestFields = []field{
	{"Accept", "application/json"},
	{"Authorization", "Bearer bench-0123456789abcdef0123456789abcdef0123456789abcdef"},
	{"Content-Type", "application/json"},
	{"Idempotency-Key", "3f6b0c1e-58d2-4a97-b3e4-91c07d5a2f68"},
	{"X-Api-Version", "2025-01-01"},
	{"X-Request-Id", "7c1e52d4-90ab-4f36-b8e1-2d6a4c93f057"},
}

// apiReplyFields make 18 with the five that nginx always sends. They are in lower
// case, as from a service behind a gateway that also speaks HTTP/2.
var apiReplyFields = []field{
	{"cache-control", "no-cache, no-store"},
	{"vary", "Origin, Accept-Encoding"},
	{"etag", `W/"5f3c9a1e7b2d4c6a8e0f1b3d5a7c9e2f"`},
	{"strict-transport-security", "max-age=31536000; includeSubDomains"},
	{"access-control-allow-origin", "*"},
	{"access-control-expose-headers", "etag, x-request-id, x-ratelimit-remaining"},
	{"x-content-type-options", "nosniff"},
	{"x-request-id", "7c1e52d4-90ab-4f36-b8e1-2d6a4c93f057"},
	{"x-api-version", "2025-01-01"},
	{"x-ratelimit-limit", "5000"},
	{"x-ratelimit-remaining", "4987"},
	{"x-ratelimit-reset", "1736850067"},
	{"x-upstream-service-time", "4"},
}

// extraHeaders make 30 with the five that nginx always sends.
var extraHeaders = []field{
	{"Cache-Control", "private, max-age=60, s-maxage=60"},
	{"Vary", "Accept, Authorization, Accept-Encoding"},
	{"ETag", `W/"5f3c9a1e7b2d4c6a8e0f1b3d5a7c9e2f"`},
	{"Last-Modified", "Tue, 14 Jan 2025 09:21:07 GMT"},
	{"Content-Language", "en"},
	{"Age", "0"},
	{"Via", "1.1 edge-7"},
	{"Link", `<https://api.example.com/users?page=2>; rel="next"`},
	{"Set-Cookie", "region=eu-west; Path=/; Secure; HttpOnly; SameSite=Lax"},
	{"Strict-Transport-Security", "max-age=31536000; includeSubDomains"},
	{"Content-Security-Policy", "upgrade-insecure-requests; img-src https:"},
	{"Referrer-Policy", "strict-origin-when-cross-origin"},
	{"Access-Control-Allow-Origin", "*"},
	{"Access-Control-Expose-Headers", "ETag, Link, X-RateLimit-Remaining"},
	{"Server-Timing", "db;dur=3.2, app;dur=7.9"},
	{"X-Content-Type-Options", "nosniff"},
	{"X-Frame-Options", "DENY"},
	{"X-XSS-Protection", "0"},
	{"X-RateLimit-Limit", "5000"},
	{"X-RateLimit-Remaining", "4987"},
	{"X-RateLimit-Reset", "1736850067"},
	{"X-Cache", "MISS"},
	{"x-request-id", "7c1e52d4-90ab-4f36-b8e1-2d6a4c93f057"},
	{"x-api-version", "2025-01-01"},
	{"traceparent", "00-9d2f61c07ab34e58a1c6f0e47b8d3a92-5e8b17c4d02f69a3-01"},
}

func siteFiles() map[string][]byte {
	orders := ordersJSON(ordersSize)
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	packer.Write(orders)
	packer.Close()
	return map[string][]byte{
		"chunked": orders,
		"gzip.gz": packed.Bytes(),
		"large":   make([]byte, largeFile.length),
		"events":  []byte(firstEvent + `<!--# include virtual="/next-event" -->`),
	}
}

// ordersJSON is a page of an API's results. Its keys repeat and its values vary,
// so it compresses as real ones do.
func ordersJSON(size int) []byte {
	const longestOrder = 256
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(words ...string) string { return words[random.IntN(len(words))] }
	page := []byte("[")
	for len(page)+longestOrder < size {
		page = fmt.Appendf(page,
			`{"id":"ord_%016x","created":"2025-%02d-%02dT%02d:%02d:00Z","status":%q,"customer":{"id":%d,"city":%q},"item":"%s %s","quantity":%d,"total":%.2f},`,
			random.Uint64(), 1+random.IntN(12), 1+random.IntN(28), random.IntN(24), random.IntN(60),
			pick("pending", "paid", "shipped", "refunded"), random.IntN(1e6), pick("Lagos", "Lyon", "Osaka", "Quito", "Tartu", "Perth"),
			pick("linen", "silk", "wool", "cotton"), pick("scarf", "shirt", "blanket", "cushion"), 1+random.IntN(9), 500*random.Float64())
	}
	page[len(page)-1] = ']'
	return append(page, bytes.Repeat([]byte{' '}, size-len(page))...)
}
