//go:build unix

package daemon

import (
	"bytes"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"time"
)

// Master is a running server whose master process can replace its workers.
type Master struct {
	Stop func()

	pidFile string
	reload  syscall.Signal
}

// StartHAProxy runs haproxy in dir with config, and waits until it accepts
// connections at addr. What it logs to stdout goes to haproxy.out.
func StartHAProxy(dir, addr, config string) (*Master, error) {
	return startMaster(dir, addr, config, syscall.SIGUSR2,
		"haproxy", "-W", "-db", "-p", "haproxy.pid", "-f", "haproxy.conf")
}

// StartNginxMaster runs nginx in dir with config, and waits until it accepts
// connections at addr. config must not set daemon or pid.
func StartNginxMaster(dir, addr, config string) (*Master, error) {
	return startMaster(dir, addr, config, syscall.SIGHUP,
		"nginx", "-p", dir, "-e", "stderr", "-g", "daemon off; pid nginx.pid;", "-c", "nginx.conf")
}

// StartApache runs Debian's apache2 in dir with config, and waits until it accepts
// connections at addr. config must not set ServerRoot, PidFile or ErrorLog.
func StartApache(dir, addr, config string) (*Master, error) {
	// Apache may signal its whole process group. NO_DETACH gives it a group of its
	// own, where FOREGROUND would leave it in ours.
	return startMaster(dir, addr, config, syscall.SIGUSR1,
		"apache2", "-DNO_DETACH", "-d", dir, "-f", "apache2.conf", "-c", "PidFile apache2.pid", "-c", "ErrorLog apache2.out")
}

func startMaster(dir, addr, config string, reload syscall.Signal, program string, args ...string) (*Master, error) {
	if err := os.WriteFile(filepath.Join(dir, program+".conf"), []byte(config), 0o600); err != nil {
		return nil, err
	}
	stop, err := Start(dir, addr, program, args...)
	if err != nil {
		return nil, err
	}
	m := &Master{Stop: stop, pidFile: filepath.Join(dir, program+".pid"), reload: reload}
	if err := m.awaitPID(); err != nil {
		stop()
		return nil, err
	}
	return m, nil
}

// awaitPID polls, since a server may listen well before it writes its PID file.
func (m *Master) awaitPID() error {
	for began := time.Now(); ; time.Sleep(5 * time.Millisecond) {
		_, err := m.pid()
		if err == nil || time.Since(began) > startWait {
			return err
		}
	}
}

func (m *Master) pid() (int, error) {
	text, err := os.ReadFile(m.pidFile)
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(string(bytes.TrimSpace(text)))
}

// Reload asks for new workers, as an operator would, and does not wait for them.
func (m *Master) Reload() error {
	pid, err := m.pid()
	if err != nil {
		return err
	}
	return syscall.Kill(pid, m.reload)
}
