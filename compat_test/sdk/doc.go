// Package sdk tests silkpool beneath real SDKs. It is a module of its own, to keep
// them out of silkpool's go.mod.
//
// Each SDK's file begins with the wiring that docs/sdks.md prints. Every client is
// pointed at a loopback server and has static credentials or none.
package sdk
