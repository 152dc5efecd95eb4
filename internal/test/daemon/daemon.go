// Package daemon runs real servers on loopback, for tests and benchmarks.
package daemon

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

const (
	startWait = 30 * time.Second
	stopWait  = 5 * time.Second
)

// FreeAddr returns a loopback address that nothing listens on.
func FreeAddr() (string, error) {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return ln.Addr().String(), ln.Close()
}

// Start runs a program from PATH in dir, which also takes its output, and waits
// until it accepts connections at addr. If the program is not installed, the
// error matches exec.ErrNotFound.
func Start(dir, addr, program string, args ...string) (stop func(), err error) {
	output, err := os.Create(filepath.Join(dir, program+".out"))
	if err != nil {
		return nil, err
	}
	defer output.Close()
	ctx, cancel := context.WithCancel(context.Background())
	start := func(attr *syscall.SysProcAttr) (*exec.Cmd, error) {
		cmd := exec.CommandContext(ctx, program, args...)
		cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = dir, output, output, attr
		cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
		cmd.WaitDelay = stopWait
		return cmd, cmd.Start()
	}
	cmd, err := start(asOrdinaryUser())
	if err != nil {
		// Many containers have no user namespaces.
		cmd, err = start(nil)
	}
	if err != nil {
		cancel()
		return nil, err
	}
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		cmd.Wait()
	}()
	stop = func() {
		cancel()
		<-exited
	}
	if !awaitListening(addr, exited) {
		stop()
		logged, _ := os.ReadFile(output.Name())
		return nil, fmt.Errorf("%s did not listen on %s: %s", program, addr, logged)
	}
	return stop, nil
}

// awaitListening polls, since these programs give no signal when they are ready.
func awaitListening(addr string, exited <-chan struct{}) bool {
	giveUp, retry := time.After(startWait), time.Tick(5*time.Millisecond)
	for {
		select {
		case <-exited:
			return false
		case <-giveUp:
			return false
		case <-retry:
			if c, err := net.Dial("tcp", addr); err == nil {
				return c.Close() == nil
			}
		}
	}
}
