package main

import (
	"context"
	"net"
	"testing"

	"golang.org/x/net/dns/dnsmessage"
)

// loopbackResolver gives 127.0.0.1 for every name. It asks only the test's own
// DNS server, whichever the system names.
func loopbackResolver(t *testing.T) *net.Resolver {
	server, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		answerQueries(server)
	}()
	t.Cleanup(func() {
		server.Close()
		<-stopped
	})
	resolver := &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "udp", server.LocalAddr().String())
	}}
	// Even a Transport that ignored Config.Dialer must send no query off the machine.
	system := net.DefaultResolver
	net.DefaultResolver = resolver
	t.Cleanup(func() { net.DefaultResolver = system })
	return resolver
}

func answerQueries(server net.PacketConn) {
	packet := make([]byte, 1500)
	for {
		n, client, err := server.ReadFrom(packet)
		if err != nil {
			return
		}
		var msg dnsmessage.Message
		if msg.Unpack(packet[:n]) != nil || len(msg.Questions) != 1 {
			continue
		}
		msg.Response, msg.Authoritative = true, true
		if question := msg.Questions[0]; question.Type == dnsmessage.TypeA {
			msg.Answers = []dnsmessage.Resource{{
				Header: dnsmessage.ResourceHeader{Name: question.Name, Class: question.Class},
				Body:   &dnsmessage.AResource{A: [4]byte{127, 0, 0, 1}},
			}}
		}
		if reply, err := msg.Pack(); err == nil {
			server.WriteTo(reply, client)
		}
	}
}
