package h1_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/silkpool/silkpool/h1"
)

func seedReplies() (wires []string) {
	for _, c := range goodReplies {
		wires = append(wires, c.wire, c.wire+okReply)
	}
	for _, c := range badReplies {
		wires = append(wires, c.wire)
	}
	return wires
}

func FuzzHead(f *testing.F) {
	for i, wire := range seedReplies() {
		if len(wire) < 512 {
			f.Add(wire, uint64(i), false)
			f.Add(wire, uint64(i), true)
		}
	}
	f.Fuzz(func(t *testing.T, wire string, split uint64, toHEAD bool) {
		if len(wire) > headLimit {
			t.Skip("the oracle has no head limit")
		}
		method := http.MethodGet
		if toHEAD {
			method = http.MethodHead
		}
		requireLikeNetHTTP(t, method, wire, split)
	})
}

func FuzzChunked(f *testing.F) {
	for i, wire := range seedReplies() {
		if _, chunks, ok := strings.Cut(wire, chunkedHead); ok {
			f.Add(chunks, uint64(i))
		}
	}
	f.Add("4000000000000000\r\ndata", uint64(0))
	f.Add("1\r\nx\r\n0\r\nA: b\n\nrest\r\n\r\n", uint64(0))
	f.Add("0\r\n\n\r\n\r\n", uint64(0))
	f.Fuzz(func(t *testing.T, chunks string, split uint64) {
		want := requireLikeNetHTTP(t, http.MethodGet, chunkedHead+chunks, split)
		// Trailers that end in a bare LF are recognised only by looking past them.
		if used := chunks[:len(chunks)-len(want.rest)]; want.bodyErr == nil && strings.HasSuffix(used, "\r\n\r\n") {
			requireExactLimit(t, chunkedHead+chunks, int64(len(used)), split)
		}
	})
}

// requireLikeNetHTTP reads wire whole, in random pieces and by Take.
func requireLikeNetHTTP(t *testing.T, method, wire string, split uint64) outcome {
	want := receiveByNetHTTP(method, wire)
	for _, src := range []*source{whole(wire), atRandom(wire, split)} {
		in := newReader(t, method, src)
		got := receive(in, src)
		requireSame(t, got, want)
		if got.headErr == nil && in.Verdict(true) == "" && (want.resp.Close || want.bodyErr != nil || want.rest != src.text) {
			t.Fatalf("reusable after %+v", want)
		}
	}
	in := newReader(t, method, atRandom(wire, split))
	if in.ReadHead(new(http.Response), nil) == nil && in.Whole() {
		if body := in.Take(); body != want.body || want.bodyErr != nil || !in.Ended() {
			t.Fatalf("took %q, net/http read %q, %v", body, want.body, want.bodyErr)
		}
	}
	return want
}

func requireExactLimit(t *testing.T, wire string, size int64, split uint64) {
	for limit, want := range map[int64]error{size: nil, size - 1: h1.ErrLimit} {
		in := atBody(t, atRandom(wire, split))
		in.Limit(limit)
		if _, err := io.Copy(io.Discard, in); err != want {
			t.Fatalf("limit %d on %d bytes: got %v, want %v", limit, size, err, want)
		}
	}
}
