//go:build !race

package compat_test

const serialGETs = 10_000

var linksPerScenario = len(links)
