//go:build !unix || aix || silkpool_nopeek

package compat_test

const canPeek = false
