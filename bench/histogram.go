package main

import (
	"math"
	"math/bits"
	"sync/atomic"
	"time"
)

// stepBits gives each doubling 64 buckets, so a bucket's middle is within 1% of its values.
const stepBits = 6

// histogram counts latencies. A list of them would enlarge the heap, so that the
// garbage collector ran less often than in a real client.
type histogram [(64 - stepBits) << stepBits]atomic.Uint32

func (h *histogram) add(d time.Duration) {
	shift := max(bits.Len64(uint64(d))-stepBits-1, 0)
	h[shift<<stepBits+int(d>>shift)].Add(1)
}

func (h *histogram) count() (n int) {
	for i := range h {
		n += int(h[i].Load())
	}
	return n
}

func (h *histogram) quantile(q float64) time.Duration {
	bucket := -1
	for left := max(int(math.Ceil(q*float64(h.count()))), 1); left > 0 && bucket < len(h)-1; {
		bucket++
		left -= int(h[bucket].Load())
	}
	shift := max(bucket>>stepBits-1, 0)
	return time.Duration(bucket-shift<<stepBits)<<shift + 1<<shift/2
}
