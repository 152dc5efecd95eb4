//go:build !race

package compat_test

var linksPerScenario = len(links)
