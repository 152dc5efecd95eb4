//go:build !linux && !darwin

package socket

import "time"

func unsent(uintptr) int { return 0 }

func unacknowledged(uintptr) (n int, known bool) { return 0, false }

func isOverdue(uintptr, time.Duration, bool) bool { return false }
