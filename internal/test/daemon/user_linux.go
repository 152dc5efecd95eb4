package daemon

import (
	"os"
	"syscall"
)

const nobody = 65534

// asOrdinaryUser returns attributes that make a child of root see itself as nobody,
// in a user namespace, while it still owns root's files. For other users it returns nil.
//
// nginx and squid switch to another user when they start as root. That fails under
// "unshare --map-root-user", where no other user exists, and with a private TMPDIR.
func asOrdinaryUser() *syscall.SysProcAttr {
	if os.Geteuid() != 0 {
		return nil
	}
	return &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER,
		UidMappings: []syscall.SysProcIDMap{{ContainerID: nobody, HostID: 0, Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{ContainerID: nobody, HostID: os.Getegid(), Size: 1}},
	}
}
