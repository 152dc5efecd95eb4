package slowwire

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	// insideVar marks the copy of the program that runs in the namespaces.
	insideVar = "SILKPOOL_SLOWWIRE_INSIDE"
	// insideID is that copy's user and group. As root, nginx would try to switch
	// to a user that the namespace does not have.
	insideID = 1000
)

// isolate returns nil in a process that has a network to itself. Any other
// process runs a copy of itself that has, and exits as the copy does.
func isolate() error {
	if os.Getenv(insideVar) != "" {
		return checkNetworkIsNew()
	}
	program, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := exec.Command(program, os.Args[1:]...)
	cmd.Env = append(os.Environ(), insideVar+"=1")
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{
		// The PID namespace takes the copy's servers down with it, however it ends.
		Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNET | unix.CLONE_NEWPID,
		UidMappings: []syscall.SysProcIDMap{{ContainerID: insideID, HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{ContainerID: insideID, HostID: os.Getegid(), Size: 1}},
		AmbientCaps: []uintptr{unix.CAP_NET_ADMIN},
		Pdeathsig:   unix.SIGKILL,
	}
	// Pdeathsig fires when the starting thread ends, not the process.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("new namespaces: %w", err)
	}
	cmd.Wait()
	os.Exit(cmd.ProcessState.ExitCode())
	return nil
}

// checkNetworkIsNew keeps a stray insideVar from changing the machine's network.
func checkNetworkIsNew() error {
	devices, err := net.Interfaces()
	for _, device := range devices {
		if device.Flags&net.FlagUp != 0 {
			return errors.New(insideVar + " is set, but this network is in use: " + device.Name + " is up")
		}
	}
	return err
}
