//go:build !unix || aix

package dial

import "net"

// dropUnread does nothing here, where a socket cannot be read without waiting.
func dropUnread(net.Conn) {}
