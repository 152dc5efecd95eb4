//go:build !unix

package main

import "os"

// notifyReload does nothing, because this system never sends SIGHUP. Call reload
// from a timer or an admin endpoint instead.
func notifyReload(chan<- os.Signal) {}
