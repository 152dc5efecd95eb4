//go:build unix && !aix && !silkpool_nopeek

package e2e

// peeks tells whether an idle socket can be asked, with no parked read.
const peeks = true
