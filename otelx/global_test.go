package otelx_test

import (
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/propagation"

	"github.com/silkpool/silkpool"
	"github.com/silkpool/silkpool/internal/test/wait"
	"github.com/silkpool/silkpool/internal/test/wiretest"
	"github.com/silkpool/silkpool/otelx"
)

func TestTheDefaultsAreTheGlobalProviders(t *testing.T) {
	b := newBackend(t)
	otel.SetTracerProvider(b.tracers)
	otel.SetMeterProvider(b.meters)
	otel.SetTextMapPropagator(propagation.TraceContext{})
	server := wiretest.Serve(t, func(c *wiretest.Conn) {
		if c.Request().Header.Get("Traceparent") != "" {
			c.Send(wiretest.OK)
		}
	})
	transport, err := otelx.NewTransport(new(silkpool.Transport), otelx.WithTracerProvider(nil))
	if err != nil {
		t.Fatal(err)
	}
	defer transport.Close()
	if err := fetch(&http.Client{Transport: transport}, request(wait.Context(t, wait.Limit), "GET", server.URL, nil)); err != nil {
		t.Fatal(err)
	}
	b.ended(1)
	b.wantSamples("http.client.request.duration", nil, 1)
}

func TestOnlyThisPackageLinksOpenTelemetryAndOnlyItsAPI(t *testing.T) {
	for pkg, unwanted := range map[string]string{"..": "go.opentelemetry.io", ".": "go.opentelemetry.io/otel/sdk"} {
		deps, err := exec.Command("go", "list", "-deps", pkg).Output()
		if err != nil {
			t.Fatal(err)
		}
		if strings.Contains(string(deps), unwanted) {
			t.Errorf("package %s depends on %s", pkg, unwanted)
		}
	}
}
