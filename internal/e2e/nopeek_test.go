//go:build !unix || aix || silkpool_nopeek

package e2e

const peeks = false
