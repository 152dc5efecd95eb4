//go:build linux

// Command outage shows what net/http and silkpool do when a server goes silent: it drops
// every packet, and sends neither a FIN nor a reset. It prints Markdown. It needs Linux
// with user namespaces and /dev/net/tun, and takes about half a minute:
//
//	go run -C bench ./outage
//
// # Method
//
// Both clients have their default settings, and reach Go's server by TLS over a wire
// with a round trip of 20 ms. A socket filter on the server's connections drops their
// incoming packets. Each POST has 200 bytes and a context deadline of 1 s.
//
// Requests that fail: eight requests at once open eight connections, and the client keeps
// as many as its defaults allow, which for net/http is two. Those connections then go
// silent for good, while new ones work, as after a failover or when a NAT has forgotten
// them. The client sends twelve POSTs, one after another.
//
// Failed POSTs that arrive later: eight Transports have one idle connection each. The
// connections go silent, and each Transport sends one POST, which fails at its deadline.
// A second later the server takes packets again, and for six more seconds it counts the
// POSTs that reach its handler whole. That is long enough: the kernel doubles the time
// between retransmissions, so after an outage of 2 s the next is due within about 2 s.
package main
