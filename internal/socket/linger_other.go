//go:build !unix && !windows

package socket

func discardOnClose(uintptr) {}
