package task

import "time"

var started = time.Now()

// Clock is for measuring intervals. It reads only the monotonic clock, at half the
// cost of time.Now.
func Clock() time.Duration { return time.Since(started) }

// InBubble reports whether the caller runs in a testing/synctest bubble. Only a
// bubble's clock has no monotonic reading.
func InBubble() bool {
	now := time.Now()
	return now == now.Round(0)
}
