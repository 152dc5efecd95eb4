package slowwire

import (
	"errors"
	"fmt"
	"net"
	"os"

	"golang.org/x/sys/unix"
)

const (
	tunPath = "/dev/net/tun"
	tunName = "slowwire"
)

// openDevice brings up loopback, and a TUN device that carries bare IP packets
// for all of network.
func openDevice() (*os.File, error) {
	// os.OpenFile would poll the descriptor before it has a device to wake it.
	fd, err := unix.Open(tunPath, unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: tunPath, Err: err}
	}
	if err := configure(fd); err != nil {
		unix.Close(fd)
		return nil, fmt.Errorf("setting up the TUN device: %w", err)
	}
	return os.NewFile(uintptr(fd), tunPath), nil
}

func configure(tun int) error {
	control, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(control)
	up := func(r *unix.Ifreq) { r.SetUint16(unix.IFF_UP) }
	if err := set(tun, tunName, unix.TUNSETIFF, func(r *unix.Ifreq) { r.SetUint16(unix.IFF_TUN | unix.IFF_NO_PI) }); err != nil {
		return err
	}
	return errors.Join(
		set(control, tunName, unix.SIOCSIFADDR, func(r *unix.Ifreq) { r.SetInet4Addr(network.Addr().AsSlice()) }),
		set(control, tunName, unix.SIOCSIFNETMASK, func(r *unix.Ifreq) { r.SetInet4Addr(net.CIDRMask(network.Bits(), 32)) }),
		set(control, tunName, unix.SIOCSIFFLAGS, up),
		set(control, "lo", unix.SIOCSIFFLAGS, up))
}

// set changes one property of a network device.
func set(fd int, device string, property uint, fill func(*unix.Ifreq)) error {
	request, err := unix.NewIfreq(device)
	if err != nil {
		return err
	}
	fill(request)
	return unix.IoctlIfreq(fd, property, request)
}
