//go:build unix

package daemon

import (
	"bytes"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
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

func startMaster(dir, addr, config string, reload syscall.Signal, program string, args ...string) (*Master, error) {
	if err := os.WriteFile(filepath.Join(dir, program+".conf"), []byte(config), 0o600); err != nil {
		return nil, err
	}
	stop, err := Start(dir, addr, program, args...)
	if err != nil {
		return nil, err
	}
	return &Master{Stop: stop, pidFile: filepath.Join(dir, program+".pid"), reload: reload}, nil
}

// Reload asks for new workers, as an operator would, and does not wait for them.
func (m *Master) Reload() error {
	text, err := os.ReadFile(m.pidFile)
	if err != nil {
		return err
	}
	pid, err := strconv.Atoi(string(bytes.TrimSpace(text)))
	if err != nil {
		return err
	}
	return syscall.Kill(pid, m.reload)
}
