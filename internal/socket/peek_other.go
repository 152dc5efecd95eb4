//go:build !unix || aix || silkpool_nopeek

package socket

// CanPeek is false here, so a parked read watches every idle connection.
const CanPeek = false

func peek(uintptr) bool { return false }

func writeNow(uintptr, []byte) int { return 0 }
