package socket

import (
	"crypto/tls"
	"errors"
	"net"
	"slices"
)

// certificateAlerts are those by which a server turns down a client's certificate:
// bad, unsupported, revoked, expired, unknown, from an unknown CA, or required.
var certificateAlerts = []tls.AlertError{42, 43, 44, 45, 46, 48, 116}

// IsCertificateAlert reports whether err is one of those alerts from the peer.
// crypto/tls gives them a private type, so only their texts can be compared.
func IsCertificateAlert(err error) bool {
	remote, ok := errors.AsType[*net.OpError](err)
	return ok && remote.Op == "remote error" &&
		slices.ContainsFunc(certificateAlerts, func(a tls.AlertError) bool { return a.Error() == remote.Err.Error() })
}
