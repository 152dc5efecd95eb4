//go:build !linux && !darwin

package socket

func unsent(uintptr) int { return 0 }
