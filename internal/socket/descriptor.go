package socket

import (
	"net"
	"reflect"
	"syscall"

	"github.com/silkpool/silkpool/internal/task"
)

// maxWrappers ends the search in a wrapper that leads back to itself.
const maxWrappers = 8

// descriptorOf returns the descriptor that c rests on, or nil if none shows.
func descriptorOf(c net.Conn) syscall.RawConn {
	defer task.Contain() // a wrapper may inherit these methods from a nil field
	for depth := 0; CanPeek && c != nil && depth < maxWrappers; depth++ {
		switch layer := c.(type) {
		case syscall.Conn:
			raw, _ := layer.SyscallConn()
			return raw
		case interface{ NetConn() net.Conn }:
			c = layer.NetConn()
		default:
			c = embeddedConn(c)
		}
	}
	return nil
}

// embeddedConn sees through the usual wrapper, a struct that embeds net.Conn.
func embeddedConn(c net.Conn) net.Conn {
	v := reflect.Indirect(reflect.ValueOf(c))
	if v.Kind() != reflect.Struct {
		return nil
	}
	for field, value := range v.Fields() {
		if field.Anonymous && field.IsExported() && field.Type == reflect.TypeFor[net.Conn]() {
			inner, _ := reflect.TypeAssert[net.Conn](value)
			return inner
		}
	}
	return nil
}
