//go:build linux

package idlerace_test

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/silkpool/silkpool"
	"github.com/silkpool/silkpool/internal/test/slowwire"
	"github.com/silkpool/silkpool/internal/test/testcert"
)

const alertBadCertificate = 42

// askForCertificate accepts any answer. Tickets would take up record numbers.
func askForCertificate(c *tls.Config) {
	c.ClientAuth, c.SessionTicketsDisabled = tls.RequestClientCert, true
}

func askForNothing(c *tls.Config) { c.SessionTicketsDisabled = true }

func offerCertificate(c *silkpool.Config, _ *slowwire.Link) {
	c.TLSClientConfig.Certificates = testcert.Server().Certificates
}

// refusals are real servers that end the handshake over the client's certificate.
var refusals = map[string]scenario{
	"none offered": {serverTLS: func(c *tls.Config) { c.ClientAuth = tls.RequireAnyClientCert }},
	"unknown issuer": {config: offerCertificate, serverTLS: func(c *tls.Config) {
		c.ClientAuth, c.ClientCAs = tls.RequireAndVerifyClientCert, x509.NewCertPool()
	}},
	"revoked": {config: offerCertificate, serverTLS: func(c *tls.Config) {
		c.ClientAuth = tls.RequireAnyClientCert
		c.VerifyConnection = func(tls.ConnectionState) error { return errors.New("revoked") }
	}},
}

// In TLS 1.3 the client's handshake ends before the server has judged its certificate.
func TestARefusedCertificateIsProvedInTLS13(t *testing.T) {
	t.Parallel()
	for name, sc := range refusals {
		for _, b := range bodies {
			parallel(t, name+","+b.name, func(t *testing.T) {
				eventually(t, "a proof after a write", func() bool {
					sc := sc
					sc.setting = setting{tls13, b, false}
					o := sc.run(t)
					if o.err == nil {
						t.Fatalf("%v; want a failure", o)
					}
					return o.unprocessed && !o.notSent
				})
			})
		}
	}
}

func TestARefusedCertificateIsNotSentInTLS12(t *testing.T) {
	t.Parallel()
	for name, sc := range refusals {
		parallel(t, name, func(t *testing.T) {
			sc.setting = setting{tls12, small, false}
			ctx, receipt := silkpool.WithReceipt(t.Context())
			if _, err := sc.start(t).send(ctx); err == nil || !receipt.NotSent() || !receipt.Unprocessed() {
				t.Errorf("error %v, NotSent %t, Unprocessed %t; want a failure and both", err, receipt.NotSent(), receipt.Unprocessed())
			}
		})
	}
}

// alerting is a server that sends an alert and then acknowledges the request, so
// that TCP proves nothing.
func alerting(t *testing.T, records, alert byte) server {
	return server{crossing: []step{sendAlertAfter(t, records, alert)}, then: []step{awaitClose}}
}

// expectAlert checks that the alert arrived intact, and what it proved.
func expectAlert(t *testing.T, sc scenario, alert byte, proves bool) {
	t.Helper()
	o := sc.run(t)
	if want := "remote error: " + tls.AlertError(alert).Error(); o.err == nil || !strings.Contains(o.err.Error(), want) {
		t.Fatalf("%v; want %q", o, want)
	}
	if o.unprocessed != proves {
		t.Errorf("%v; want Unprocessed %t", o, proves)
	}
}

func TestOnlyAlertsAboutTheCertificateProve(t *testing.T) {
	t.Parallel()
	for alert, proves := range map[byte]bool{
		42: true, 43: true, 44: true, 45: true, 46: true, 48: true, 116: true,
		10: false, 20: false, 40: false, 41: false, 47: false, 49: false, 51: false, 80: false, 113: false, 115: false, 120: false,
	} {
		parallel(t, fmt.Sprint(alert), func(t *testing.T) {
			expectAlert(t, scenario{setting: setting{tls13, small, false}, serverTLS: askForCertificate, server: alerting(t, 0, alert)}, alert, proves)
		})
	}
}

func TestACertificateAlertProvesNothingElsewhere(t *testing.T) {
	t.Parallel()
	const alert = alertBadCertificate
	first, later := setting{tls13, small, false}, setting{tls13, small, true}
	parallel(t, "no certificate was asked for", func(t *testing.T) {
		expectAlert(t, scenario{setting: first, serverTLS: askForNothing, config: offerCertificate, server: alerting(t, 0, alert)}, alert, false)
	})
	parallel(t, "on a later request", func(t *testing.T) {
		expectAlert(t, scenario{setting: later, serverTLS: askForCertificate, server: alerting(t, 1, alert)}, alert, false)
	})
	parallel(t, "after an interim response", func(t *testing.T) {
		expectAlert(t, scenario{setting: first, serverTLS: askForCertificate, server: server{
			then: []step{readAll, send("HTTP/1.1 103 Early Hints\r\n\r\n"), sendAlertAfter(t, 1, alert), awaitClose},
		}}, alert, false)
	})
}

// A body that is read from another connection can fail with that connection's alert.
func TestAnAlertFromTheRequestBodyProvesNothing(t *testing.T) {
	t.Parallel()
	foreign := scenario{setting: setting{tls13, small, false}, serverTLS: askForCertificate, server: alerting(t, 0, alertBadCertificate)}.run(t).err
	var alert *net.OpError
	if !errors.As(foreign, &alert) {
		t.Fatalf("got %v, want an alert", foreign)
	}
	failing := body{"failing", func() io.Reader { return io.MultiReader(large.open(), iotest.ErrReader(alert)) }}
	expectMaybe(t, scenario{setting: setting{tls13, failing, false}, serverTLS: askForCertificate, server: server{then: []step{readAll}}})
}
