// Package slowwire gives tests and benchmarks a network with a real round trip,
// which loopback lacks. It works on Linux only.
//
// The program runs in a network namespace of its own, so no traffic can leave.
// There a TUN device owns a range of made-up addresses. Each packet sent to one
// of them comes back after a delay with its source and destination swapped, so a
// client that dials such an address reaches a server on the same machine. Both
// ends are the kernel's own TCP.
package slowwire
