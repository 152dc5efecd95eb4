//go:build !unix || aix || silkpool_nopeek

package e2e

const canPeek = false
