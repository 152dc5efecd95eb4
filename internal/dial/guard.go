package dial

import (
	"net/netip"
	"strconv"
)

// guard is Config.AllowAddr. A nil guard allows everything.
type guard func(netip.AddrPort) bool

// check asks about the very address that will be dialled, so that DNS cannot
// change its answer in between. It denies what is no address, such as ":80".
func (g guard) check(addr netip.AddrPort) error {
	if g == nil {
		return nil
	}
	addr = netip.AddrPortFrom(addr.Addr().Unmap(), addr.Port())
	if !addr.IsValid() || !g(addr) {
		return DeniedError{addr: addr}
	}
	return nil
}

// checkProxied checks an origin that a proxy is asked for. A name passes, since
// the proxy resolves it and answers for the result.
func (g guard) checkProxied(origin Origin) error {
	if g == nil {
		return nil
	}
	port, err := strconv.ParseUint(origin.Port, 10, 16)
	ips, ok := hostAddrs(origin.Host)
	if err != nil || !ok {
		return errUncheckable
	}
	for _, ip := range ips {
		if err := g.check(netip.AddrPortFrom(ip, uint16(port))); err != nil {
			return err
		}
	}
	return nil
}

// DeniedError is a refusal by the guard. Its zero value is silkpool.ErrAddrDenied.
type DeniedError struct {
	addr        netip.AddrPort
	uncheckable bool
}

var errUncheckable error = DeniedError{uncheckable: true}

func (e DeniedError) Error() string {
	switch {
	case e.uncheckable:
		return "silkpool: address denied by Config.AllowAddr: the request does not make plain which host and port the proxy is asked for"
	case e.addr.IsValid():
		return "silkpool: address " + e.addr.String() + " denied by Config.AllowAddr"
	}
	return "silkpool: address denied by Config.AllowAddr"
}
func (DeniedError) Is(target error) bool { return target == DeniedError{} }
func (DeniedError) ErrorType() string    { return "addr_denied" }

// RetryableError tells the AWS SDK that another attempt would be denied too.
func (DeniedError) RetryableError() bool { return false }
