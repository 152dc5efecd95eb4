package slowwire

import (
	"errors"
	"fmt"
	"io"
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
	// reportFD is the copy's end of a pipe to the first process: ExtraFiles[0].
	reportFD = 3
)

// runCopy runs the program again in new namespaces, and exits as that copy does.
// It returns only if the copy could not start, or could not set up its network.
func runCopy() error {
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
	report, reportEnd, err := os.Pipe()
	if err != nil {
		return err
	}
	defer report.Close()
	cmd.ExtraFiles = []*os.File{reportEnd}
	// Pdeathsig fires when the starting thread ends, not the process.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	err = cmd.Start()
	reportEnd.Close()
	if err != nil {
		return fmt.Errorf("new namespaces: %w", err)
	}
	failure, _ := io.ReadAll(report)
	cmd.Wait()
	if len(failure) == 0 {
		os.Exit(cmd.ProcessState.ExitCode())
	}
	return errors.New(string(failure))
}

// setUpNetwork runs in the copy. If it cannot make the device, it reports why to
// the first process and exits, since even loopback may not work in the namespace.
func setUpNetwork() (*os.File, error) {
	if err := checkNetworkIsNew(); err != nil {
		return nil, err
	}
	report := os.NewFile(reportFD, "report")
	defer report.Close()
	device, err := openDevice()
	if err != nil {
		fmt.Fprint(report, err)
		os.Exit(1)
	}
	return device, nil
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
