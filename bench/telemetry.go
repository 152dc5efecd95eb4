package main

import (
	"context"
	"net/http"
	"net/http/httptrace"

	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"
	"go.opentelemetry.io/otel/propagation"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/silkpool/silkpool"
	"github.com/silkpool/silkpool/otelx"
)

// sdk is OpenTelemetry's SDK as a service would set it up, without the cost of exporting:
// every span is sampled, batched and dropped, and metrics are aggregated but never read.
type sdk struct {
	tracers *sdktrace.TracerProvider
	meters  *sdkmetric.MeterProvider
}

func startSDK() sdk {
	return sdk{
		sdktrace.NewTracerProvider(sdktrace.WithBatcher(tracetest.NewNoopExporter())),
		sdkmetric.NewMeterProvider(sdkmetric.WithReader(sdkmetric.NewManualReader())),
	}
}

func (s sdk) stop() {
	s.tracers.Shutdown(context.Background())
	s.meters.Shutdown(context.Background())
}

func openOtelx(j *job, base *silkpool.Transport) (client, error) {
	s := startSDK()
	t, err := otelx.NewTransport(base,
		otelx.WithTracerProvider(s.tracers), otelx.WithMeterProvider(s.meters), otelx.WithPropagators(propagation.TraceContext{}))
	if err != nil {
		s.stop()
		return nil, err
	}
	return observedClient{newStdClient(j, t), base.CloseIdleConnections, s}, nil
}

func openOtelhttp(j *job, base *http.Transport) (client, error) {
	s := startSDK()
	t := otelhttp.NewTransport(base,
		otelhttp.WithTracerProvider(s.tracers), otelhttp.WithMeterProvider(s.meters), otelhttp.WithPropagators(propagation.TraceContext{}))
	return observedClient{newStdClient(j, t), base.CloseIdleConnections, s}, nil
}

type observedClient struct {
	*stdClient
	closeConns func() // otelhttp does not pass CloseIdleConnections on
	sdk        sdk
}

func (c observedClient) close() {
	c.closeConns()
	c.sdk.stop()
}

// emptyHooks are the hooks that would time the phases of a request on a reused connection.
var emptyHooks = &httptrace.ClientTrace{
	GetConn:              func(string) {},
	GotConn:              func(httptrace.GotConnInfo) {},
	WroteHeaders:         func() {},
	WroteRequest:         func(httptrace.WroteRequestInfo) {},
	GotFirstResponseByte: func() {},
}
