package otelx_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"runtime"
	"slices"
	"testing"

	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/silkpool/silkpool"
	"github.com/silkpool/silkpool/internal/test/testcert"
	"github.com/silkpool/silkpool/internal/test/wait"
	"github.com/silkpool/silkpool/internal/test/wiretest"
	"github.com/silkpool/silkpool/otelx"
)

func TestTheLimitsOfPoolsOfOneNameAreNotAddedUp(t *testing.T) {
	for _, name := range []string{"", "api"} {
		b := newBackend(t)
		wrap := func(limit int) *fixture {
			return b.wrap(silkpool.New(silkpool.Config{MaxPerOrigin: limit}), otelx.WithName(name))
		}
		limits := func() (all []string) {
			for _, p := range b.collect()["silkpool.connections.limit"].Points {
				if p.Attrs["silkpool.limit"] == "per_origin" {
					all = append(all, fmt.Sprint(p.Attrs["silkpool.pool.instance"], ":", p.Value))
				}
			}
			return slices.Sorted(slices.Values(all))
		}
		first, second := wrap(8), wrap(64)
		same(t, "instances and limits", limits(), []string{"2:64", ":8"})
		second.Close()
		third := wrap(5)
		same(t, "after one is replaced", limits(), []string{"2:5", ":8"})
		first.Close()
		third.Close()
	}
}

func TestTheServerOfARequestIsItsHostField(t *testing.T) {
	server := wiretest.Serve(t, wiretest.Reply(wiretest.OK))
	dialled := serverAttrs(server)
	for host, want := range map[string]attrs{
		"api.test":              {"server.address": "api.test", "server.port": "80"},
		"api.test:8443":         {"server.address": "api.test", "server.port": "8443"},
		"[::1]:81":              {"server.address": "::1", "server.port": "81"},
		"bücher.test":           {"server.address": "xn--bcher-kva.test", "server.port": "80"},
		"":                      {"server.address": "127.0.0.1", "server.port": dialled["server.port"]},
		secret + ":x@api.test/": {"server.address": "127.0.0.1", "server.port": dialled["server.port"]},
	} {
		r, req := newFixture(t, silkpool.Config{}), request(wait.Context(t, wait.Limit), "GET", server.URL, nil)
		req.Host = host
		fetch(r.client, req)
		got := attrsOf(r.ended(1)[0].Attributes)
		same(t, "the span for "+host, got, got.plus(want))
		r.wantSamples("http.client.request.duration", want, 1)
		r.wantValue("http.client.active_requests", want, 0)
		r.wantSamples("silkpool.connection.open.duration", dialled, 1)
		r.wantNoSecret()
	}
}

func TestTheScopeHasAVersion(t *testing.T) {
	r := newFixture(t, silkpool.Config{})
	r.get(wiretest.Serve(t, wiretest.Reply(wiretest.OK)).URL)
	var data metricdata.ResourceMetrics
	if err := r.reader.Collect(t.Context(), &data); err != nil {
		t.Fatal(err)
	}
	scope := r.ended(1)[0].InstrumentationScope
	if scope.Version == "" || scope.Version != data.ScopeMetrics[0].Scope.Version {
		t.Errorf("spans have the scope %+v, and metrics %+v", scope, data.ScopeMetrics[0].Scope)
	}
}

func TestEveryFailureOfTLSIsNamed(t *testing.T) {
	client := func(edit func(*tls.Config)) *tls.Config {
		config := testcert.Client()
		edit(config)
		return config
	}
	modern := wiretest.ServeTLS(t, (*wiretest.Conn).AwaitClose)
	// A real server of TLS 1.0 answers with its own version, where Go's would send an alert.
	obsolete := wiretest.Serve(t, func(c *wiretest.Conn) {
		c.Send("\x16\x03\x01\x00\x2a" + "\x02\x00\x00\x26\x03\x01" + string(make([]byte, 32)) + "\x00\x00\x2f\x00")
		c.AwaitClose()
	})
	rejecting := func(err error) *tls.Config {
		return client(func(c *tls.Config) { c.VerifyConnection = func(tls.ConnectionState) error { return err } })
	}
	for name, c := range map[string]struct {
		want   string
		server *wiretest.Server
		config *tls.Config
	}{
		"obsolete version": {"tls", obsolete, testcert.Client()},
		"no version":       {"tls", modern, client(func(c *tls.Config) { c.MinVersion, c.MaxVersion = tls.VersionTLS13, tls.VersionTLS12 })},
		"own authority":    {"certificate_invalid", modern, rejecting(x509.UnknownAuthorityError{})},
		"own expiry":       {"certificate_invalid", modern, rejecting(x509.CertificateInvalidError{Reason: x509.Expired})},
		"own name":         {"certificate_invalid", modern, rejecting(x509.HostnameError{Certificate: new(x509.Certificate)})},
	} {
		t.Run(name, func(t *testing.T) {
			r := newFixture(t, silkpool.Config{TLSClientConfig: c.config})
			fetch(r.client, request(wait.Context(t, wait.Limit), "GET", "https://"+c.server.Addr, nil))
			r.wantFailure(c.want)
		})
	}
}

func TestABodyThatWasCutOffShowsItsErrorThoughItIsOnlyClosed(t *testing.T) {
	server, _ := serveHeld(t)
	t.Run("Shutdown", func(t *testing.T) {
		r := newFixture(t, silkpool.Config{})
		resp := r.open(server.URL)
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		r.Shutdown(ctx)
		resp.Body.Close()
		r.wantFailure("aborted")
	})
	t.Run("deadline", func(t *testing.T) {
		r := newFixture(t, silkpool.Config{})
		ctx := newDeadline(t.Context())
		resp := r.do(request(ctx, "GET", server.URL, nil))
		ctx.pass(t, r)
		resp.Body.Close()
		r.wantFailure("timeout")
	})
}

func TestABodyDroppedAfterItsDeadlineIsALeak(t *testing.T) {
	server, _ := serveHeld(t)
	r, ctx := newFixture(t, silkpool.Config{}), newDeadline(t.Context())
	resp := r.do(request(ctx, "GET", server.URL, nil))
	ctx.pass(t, r)
	runtime.KeepAlive(resp)
	wait.UntilCollected(t, "the leak is counted", func() bool { return r.series("silkpool.bodies.leaked", serverAttrs(server)).Value == 1 })
	r.wantValue("silkpool.connections.closed", attrs{"silkpool.close.reason": "timeout"}, 1)
}

// deadline is a context whose time runs out when the test says so.
type deadline struct {
	context.Context
	passed chan struct{}
}

func newDeadline(ctx context.Context) deadline {
	return deadline{context.WithoutCancel(ctx), make(chan struct{})}
}

func (d deadline) Done() <-chan struct{} { return d.passed }

func (d deadline) Err() error {
	select {
	case <-d.passed:
		return context.DeadlineExceeded
	default:
		return nil
	}
}

func (d deadline) pass(t *testing.T, r *fixture) {
	close(d.passed)
	wait.UntilCollected(t, "the connection's close is reported", func() bool { return r.collect()["silkpool.connections.closed"].Points != nil })
}
