package otelx

import (
	"cmp"
	"runtime/debug"
	"sync"
)

const (
	modulePath = "github.com/silkpool/silkpool"
	scopeName  = modulePath + "/otelx"
)

// scopeVersion is the version of this module that the program was built with.
var scopeVersion = sync.OnceValue(func() string {
	const unreleased = "(devel)" // as the go command has it
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, module := range append(info.Deps, &info.Main) {
			if module.Path == modulePath {
				return cmp.Or(cmp.Or(module.Replace, module).Version, unreleased)
			}
		}
	}
	return unreleased
})
