//go:build race

package compat_test

// These are cut because the race detector would make the whole outlast go test's
// timeout at -count=20.
const (
	linksPerScenario = 2
	serialGETs       = 1_000
)
