package dial

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"time"
)

// pendingAddrs are the addresses that one Attempt is waiting for: they are
// connecting, or in the first hop's TLS handshake. It tells History of those that
// fail. An address stays when the Attempt's context ends, because only a later
// GiveUp knows whether that end was a timeout.
type pendingAddrs struct {
	history *History

	mu    sync.Mutex
	addrs []pendingAddr  // oldest first
	first [1]pendingAddr // backs addrs while there is only one
}

type pendingAddr struct {
	addr   netip.AddrPort
	began  time.Time
	silent bool // failSilent has noted it
}

func (p *pendingAddrs) add(addr netip.AddrPort) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.addrs == nil {
		p.addrs = p.first[:0]
	}
	p.addrs = append(p.addrs, pendingAddr{addr: addr, began: time.Now()})
}

// dialFailed records that the dial of addr under ctx has returned err.
func (p *pendingAddrs) dialFailed(ctx context.Context, addr netip.AddrPort, err error) {
	if isAddrFailure(err) {
		p.history.NoteFailure(addr)
	} else if ctx.Err() != nil {
		return
	}
	p.remove(func(a pendingAddr) bool { return a.addr == addr })
}

// isAddrFailure reports whether a dial was refused, unreachable or timed out. An
// error from Dialer.Control, or a lack of descriptors, says nothing of the address.
func isAddrFailure(err error) bool {
	if failed, ok := errors.AsType[*os.SyscallError](err); ok {
		return strings.HasPrefix(failed.Syscall, "connect") // "connectex" on Windows
	}
	failed, ok := err.(net.Error)
	return ok && failed.Timeout()
}

// failSilent notes each address, once, that has not connected within fallbackDelay.
func (p *pendingAddrs) failSilent() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, a := range p.addrs {
		if !a.silent && time.Since(a.began) >= fallbackDelay {
			p.addrs[i].silent = true
			p.history.NoteFailure(a.addr)
		}
	}
}

// failOlderThan notes the addresses whose dial began at least age ago.
func (p *pendingAddrs) failOlderThan(age time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, a := range p.addrs {
		if time.Since(a.began) >= age {
			p.history.NoteFailure(a.addr)
		}
	}
}

func (p *pendingAddrs) keepOnly(addr netip.AddrPort) {
	p.remove(func(a pendingAddr) bool { return a.addr != addr })
}

func (p *pendingAddrs) clear() { p.remove(func(pendingAddr) bool { return true }) }

func (p *pendingAddrs) remove(match func(pendingAddr) bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.addrs = slices.DeleteFunc(p.addrs, match)
}
