//go:build unix && !aix && !silkpool_nopeek

package compat_test

// canPeek tells whether silkpool checks an idle socket without keeping a read on it.
const canPeek = true
