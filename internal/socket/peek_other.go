//go:build !unix || aix

package socket

// canPeek is false here, so a parked read watches every idle connection.
const canPeek = false

func peek(uintptr) bool { return false }
