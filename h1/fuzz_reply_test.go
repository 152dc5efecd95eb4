package h1_test

import (
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/silkpool/silkpool/h1"
)

// seedReplies leaves out the long ones, which slow a fuzzer down.
func seedReplies() (wires []string) {
	for _, c := range goodReplies {
		wires = append(wires, c.wire, c.wire+okReply)
	}
	for _, c := range badReplies {
		wires = append(wires, c.wire)
	}
	return slices.DeleteFunc(wires, func(wire string) bool { return len(wire) > 512 })
}

// stretched lets a short input reach the bounds: each of its first few tildes
// becomes a run of letters.
func stretched(text string, run uint16) string {
	return strings.Replace(text, "~", strings.Repeat("e", int(run%(17<<10))), 6)
}

func FuzzHead(f *testing.F) {
	for i, wire := range seedReplies() {
		f.Add(wire, uint16(0), uint64(i), false)
		f.Add(wire, uint16(0), uint64(i), true)
	}
	f.Add(okLine+"A: ~\r\n ~\r\n\r\n", uint16(16<<10), uint64(0), false)
	f.Add(okLine+"Content-Length: 4096\r\n\r\n~", uint16(4096), uint64(0), false)
	f.Fuzz(func(t *testing.T, wire string, run uint16, split uint64, toHEAD bool) {
		wire = stretched(wire, run)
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
			f.Add(chunks, uint16(0), uint64(i))
		}
	}
	f.Add("4000000000000000\r\ndata", uint16(0), uint64(0))
	f.Add("1\r\nx\r\n0\r\nA: b\n\nrest\r\n\r\n", uint16(0), uint64(0))
	f.Add("0\r\n\n\r\n\r\n", uint16(0), uint64(0))
	f.Add("1;~\r\nx\r\n0\r\n\r\n", uint16(4092), uint64(0))
	f.Add("0\r\nT: ~\r\n\r\n", uint16(4089), uint64(0))
	f.Add(strings.Repeat("1;~\r\nx\r\n", 6)+"0\r\n\r\n", uint16(2744), uint64(0))
	f.Add("4000\r\n~\r\n4000\r\n~\r\n0\r\n\r\n", uint16(0x4000), uint64(0))
	f.Fuzz(func(t *testing.T, chunks string, run uint16, split uint64) {
		chunks = stretched(chunks, run)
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
	if want.headErr == nil && want.resp.TransferEncoding != nil && len(wire) < 16<<10 {
		in := newReader(t, method, whole(wire))
		if err := in.ReadHead(new(http.Response), nil); err != nil || in.Whole() != (want.bodyErr == nil) {
			t.Fatalf("Whole is %v after %v, and net/http's body ended in %v", in.Whole(), err, want.bodyErr)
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
