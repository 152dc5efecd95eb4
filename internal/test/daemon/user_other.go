//go:build !linux

package daemon

import "syscall"

func asOrdinaryUser() *syscall.SysProcAttr { return nil }
