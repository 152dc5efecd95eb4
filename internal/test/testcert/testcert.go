// Package testcert makes one self-signed certificate for the loopback servers of
// tests and benchmarks.
package testcert

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"sync"
	"time"
)

// PEM returns the certificate, followed by its key. It is valid for servers and
// clients, as localhost, origin.test, *.origin.test and the loopback addresses.
var PEM = sync.OnceValue(func() []byte { return newPEM("") })

func newPEM(name string) []byte {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: name},
		DNSNames:    []string{"localhost", "origin.test", "*.origin.test"},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback},
		NotBefore:   time.Unix(0, 0), // testing/synctest starts in 2000
		NotAfter:    time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	cert := must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	return append(
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(key))})...)
}

// Named returns a new certificate with that common name, which Client does not trust.
func Named(name string) tls.Certificate {
	pem := newPEM(name)
	return must(tls.X509KeyPair(pem, pem))
}

// Server returns a new config that presents the certificate.
func Server() *tls.Config {
	return &tls.Config{Certificates: []tls.Certificate{must(tls.X509KeyPair(PEM(), PEM()))}, CurvePreferences: quickCurves()}
}

// Client returns a new config that trusts the certificate and no other.
func Client() *tls.Config {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(PEM())
	return &tls.Config{RootCAs: roots, CurvePreferences: quickCurves()}
}

// quickCurves leaves out the post-quantum exchange, which is slow under the race detector.
func quickCurves() []tls.CurveID { return []tls.CurveID{tls.X25519} }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
