package wiretest

import (
	"context"
	"net"
	"net/netip"
	"strings"
	"sync"
	"testing"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/silkpool/silkpool/internal/test/wait"
)

// Resolver returns a resolver whose only name server runs on loopback until the
// test ends. records gives each name its addresses, with spaces between them.
// They must be loopback addresses. No other name exists.
func Resolver(t testing.TB, records map[string]string) *net.Resolver {
	t.Helper()
	zone := make(map[string][]netip.Addr)
	for name, list := range records {
		for text := range strings.FieldsSeq(list) {
			ip := netip.MustParseAddr(text)
			if !ip.IsLoopback() {
				t.Fatalf("%s is not a loopback address", ip)
			}
			zone[name+"."] = append(zone[name+"."], ip)
		}
	}
	server, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var serving sync.WaitGroup
	serving.Go(func() {
		buf := make([]byte, 1500)
		for {
			n, client, err := server.ReadFrom(buf)
			if err != nil {
				return
			}
			if reply, err := answer(zone, buf[:n]); err == nil {
				server.WriteTo(reply, client)
			}
		}
	})
	t.Cleanup(func() {
		server.Close()
		wait.Group(t, &serving)
	})
	return &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, _, _ string) (net.Conn, error) {
		c, err := new(net.Dialer).DialContext(ctx, "udp", server.LocalAddr().String())
		if err == nil {
			// An abandoned lookup would wait seconds for a server that has gone.
			context.AfterFunc(t.Context(), func() { c.Close() })
		}
		return c, err
	}}
}

func answer(zone map[string][]netip.Addr, query []byte) ([]byte, error) {
	var m dnsmessage.Message
	if err := m.Unpack(query); err != nil {
		return nil, err
	}
	m.Response, m.Authoritative, m.RecursionAvailable, m.Additionals = true, true, true, nil
	for _, q := range m.Questions {
		ips, known := zone[strings.ToLower(q.Name.String())]
		if !known {
			m.RCode = dnsmessage.RCodeNameError
		}
		for _, ip := range ips {
			record := dnsmessage.Resource{Header: dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class}}
			switch {
			case q.Type == dnsmessage.TypeA && ip.Is4():
				record.Body = &dnsmessage.AResource{A: ip.As4()}
			case q.Type == dnsmessage.TypeAAAA && ip.Is6():
				record.Body = &dnsmessage.AAAAResource{AAAA: ip.As16()}
			default:
				continue
			}
			m.Answers = append(m.Answers, record)
		}
	}
	return m.Pack()
}
