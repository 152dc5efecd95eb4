package h1_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/silkpool/silkpool/h1"
)

const (
	serverFields = "Server: nginx/1.22.1\r\nDate: Tue, 14 Jan 2025 09:21:07 GMT\r\nContent-Type: application/json\r\nConnection: keep-alive\r\n"
	apiFields    = "cache-control: no-cache, no-store\r\n" +
		"vary: Origin, Accept-Encoding\r\n" +
		"etag: W/\"5f3c9a1e7b2d4c6a8e0f1b3d5a7c9e2f\"\r\n" +
		"strict-transport-security: max-age=31536000; includeSubDomains\r\n" +
		"access-control-allow-origin: *\r\n" +
		"access-control-expose-headers: etag, x-request-id, x-ratelimit-remaining\r\n" +
		"x-content-type-options: nosniff\r\n" +
		"x-request-id: 7c1e52d4-90ab-4f36-b8e1-2d6a4c93f057\r\n" +
		"x-api-version: 2025-01-01\r\n" +
		"x-ratelimit-limit: 5000\r\n" +
		"x-ratelimit-remaining: 4987\r\n" +
		"x-ratelimit-reset: 1736850067\r\n" +
		"x-upstream-service-time: 4\r\n"
)

func sizedReply(fields string, size int) string {
	return fmt.Sprintf("%s%sContent-Length: %d\r\n\r\n%s", okLine, fields, size, strings.Repeat("x", size))
}

func oneChunkReply(fields string, size int) string {
	return fmt.Sprintf("%s%sTransfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n", okLine, fields, size, strings.Repeat("x", size))
}

// taker returns a function that parses wire and takes its body, as the Transport
// does with a reply that came in one read.
func taker(t testing.TB, wire string) func() {
	out, _ := encoded(t, newRequest("GET"), h1.Options{})
	var (
		in   h1.Reader
		src  strings.Reader
		resp http.Response
		room [8]string
	)
	return func() {
		src.Reset(wire)
		in.Reset(&src, out, headLimit)
		resp = http.Response{}
		if err := in.ReadHead(&resp, room[:]); err != nil || !in.Whole() || in.Take() == "" {
			t.Fatalf("got no whole body: %v", err)
		}
		in.Release()
	}
}

func BenchmarkReply(b *testing.B) {
	for _, c := range []struct{ name, wire string }{
		{"small", sizedReply(serverFields, 100)},
		{"api", sizedReply(serverFields+apiFields, 2500)},
		{"chunk", oneChunkReply(serverFields, 1000)},
	} {
		b.Run(c.name, func(b *testing.B) {
			b.ReportAllocs()
			take := taker(b, c.wire)
			for b.Loop() {
				take()
			}
		})
	}
}

// The rate must not fall as the trailer grows.
func BenchmarkTrailerByteByByte(b *testing.B) {
	for _, size := range []int{4 << 10, 256 << 10} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			b.SetBytes(int64(size))
			wire := chunkedHead + "0\r\n" + trailerOf(size)
			for b.Loop() {
				if _, err := io.ReadAll(atBody(b, byteByByte(wire))); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
