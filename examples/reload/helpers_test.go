package main

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/silkpool/silkpool"
	"github.com/silkpool/silkpool/internal/test/wiretest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// authority is a CA and one certificate that it has signed. That certificate has
// the CA's name, and is valid for a client and for a server on loopback.
type authority struct {
	root *x509.Certificate
	leaf tls.Certificate
}

var oldCA, newCA = newAuthority("old"), newAuthority("new")

func newAuthority(name string) authority {
	newKey := func() ed25519.PrivateKey {
		_, key, _ := ed25519.GenerateKey(nil)
		return key
	}
	rootKey, leafKey, expiry := newKey(), newKey(), time.Now().AddDate(1, 0, 0)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name + " CA"}, NotAfter: expiry,
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	root := must(x509.ParseCertificate(must(x509.CreateCertificate(rand.Reader, template, template, rootKey.Public(), rootKey))))
	template = &x509.Certificate{Subject: pkix.Name{CommonName: name}, NotAfter: expiry, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	leaf := must(x509.CreateCertificate(rand.Reader, template, root, leafKey.Public(), rootKey))
	return authority{root, tls.Certificate{Certificate: [][]byte{leaf}, PrivateKey: leafKey}}
}

func encodePEM(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

func (a authority) rootPEM() string { return encodePEM("CERTIFICATE", a.root.Raw) }
func (a authority) certPEM() string { return encodePEM("CERTIFICATE", a.leaf.Certificate[0]) }
func (a authority) keyPEM() string {
	return encodePEM("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(a.leaf.PrivateKey)))
}

func writeFile(t *testing.T, dir, name, text string) {
	t.Helper()
	if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

// writeFiles writes all that reload reads, with the client certificate of clientCA.
func writeFiles(t *testing.T, dir string, limit int, clientCA authority, trusted ...authority) {
	t.Helper()
	var roots string
	for _, ca := range trusted {
		roots += ca.rootPEM()
	}
	writeFile(t, dir, "client.crt", clientCA.certPEM())
	writeFile(t, dir, "client.key", clientCA.keyPEM())
	writeFile(t, dir, "roots.pem", roots)
	writeFile(t, dir, "limit", fmt.Sprintln(limit))
}

// serverTLS presents the certificate of own, and requires one from a trusted CA.
func serverTLS(own authority, trusted ...authority) *tls.Config {
	clientCAs := x509.NewCertPool()
	for _, ca := range trusted {
		clientCAs.AddCert(ca.root)
	}
	return &tls.Config{Certificates: []tls.Certificate{own.leaf}, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: clientCAs}
}

// serve answers each request with the name in the client's certificate. It first
// calls onRequest, if that is not nil.
func serve(t *testing.T, config *tls.Config, onRequest func()) *wiretest.Server {
	return wiretest.ServeOn(t, wiretest.Listen(t), config, func(c *wiretest.Conn) {
		for c.Request() != nil {
			if onRequest != nil {
				onRequest()
			}
			name := c.Conn.(*tls.Conn).ConnectionState().PeerCertificates[0].Subject.CommonName
			c.Send(fmt.Sprintf("HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s", len(name), name))
		}
	})
}

// newLoaded returns a Transport that has loaded the files in dir.
func newLoaded(t *testing.T, cfg silkpool.Config, dir string) *silkpool.Transport {
	t.Helper()
	transport := silkpool.New(cfg)
	t.Cleanup(func() { transport.Close() })
	mustReload(t, transport, cfg, dir)
	return transport
}

func mustReload(t *testing.T, transport *silkpool.Transport, cfg silkpool.Config, dir string) {
	t.Helper()
	if err := reload(transport, cfg, dir); err != nil {
		t.Fatal(err)
	}
}

// clientName sends a request, and returns the name that the server saw.
func clientName(t *testing.T, transport *silkpool.Transport, server *wiretest.Server) (string, error) {
	_, name, err := get(t.Context(), &http.Client{Transport: transport}, server.URL)
	return name, err
}
