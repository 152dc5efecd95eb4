package wiretest

import "net"

// HookedConn calls Before with the name of each of these methods that is about to
// run: Read, Write, RemoteAddr and Close.
type HookedConn struct {
	net.Conn
	Before func(method string)
}

func (c HookedConn) Read(p []byte) (int, error) {
	c.Before("Read")
	return c.Conn.Read(p)
}

func (c HookedConn) Write(p []byte) (int, error) {
	c.Before("Write")
	return c.Conn.Write(p)
}

func (c HookedConn) RemoteAddr() net.Addr {
	c.Before("RemoteAddr")
	return c.Conn.RemoteAddr()
}

// Close closes the connection even if Before panics or calls runtime.Goexit.
func (c HookedConn) Close() (err error) {
	defer func() { err = c.Conn.Close() }()
	c.Before("Close")
	return nil
}
