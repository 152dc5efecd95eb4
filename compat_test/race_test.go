//go:build race

package compat_test

// linksPerScenario is cut because the race detector makes the whole matrix
// outlast go test's timeout at -count=20.
const linksPerScenario = 2
