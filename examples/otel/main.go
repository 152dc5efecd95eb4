// Command otel prints the spans and metrics of a few requests to a server of its
// own, as JSON: a redirect, a slow download, and a refusal during that download.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"

	"go.opentelemetry.io/otel/exporters/stdout/stdoutmetric"
	"go.opentelemetry.io/otel/exporters/stdout/stdouttrace"
	"go.opentelemetry.io/otel/propagation"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/silkpool/silkpool"
	"github.com/silkpool/silkpool/otelx"
)

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) error {
	spans, spansErr := stdouttrace.New(stdouttrace.WithWriter(out), stdouttrace.WithPrettyPrint())
	metrics, metricsErr := stdoutmetric.New(stdoutmetric.WithWriter(out), stdoutmetric.WithPrettyPrint())
	if err := errors.Join(spansErr, metricsErr); err != nil {
		return err
	}
	tracers := sdktrace.NewTracerProvider(sdktrace.WithBatcher(spans))
	meters := sdkmetric.NewMeterProvider(sdkmetric.WithReader(sdkmetric.NewPeriodicReader(metrics)))

	transport, err := otelx.NewTransport(silkpool.New(silkpool.Config{MaxPerOrigin: 1}),
		otelx.WithName("example"),
		otelx.WithTracerProvider(tracers),
		otelx.WithMeterProvider(meters),
		otelx.WithPropagators(propagation.TraceContext{}))
	if err != nil {
		return err
	}
	err = sendRequests(&http.Client{Transport: transport})

	// This prints the spans, then the metrics of the live pool, then those of the closed one.
	return errors.Join(err, tracers.Shutdown(ctx), meters.ForceFlush(ctx), transport.Close(), meters.Shutdown(ctx))
}

func sendRequests(client *http.Client) error {
	refused := make(chan struct{})
	mux := http.NewServeMux()
	mux.Handle("/latest", http.RedirectHandler("/report?token=s3cret", http.StatusFound))
	mux.HandleFunc("/report", func(w http.ResponseWriter, _ *http.Request) {
		http.NewResponseController(w).Flush()
		<-refused
		io.WriteString(w, "all is well\n")
	})
	server := httptest.NewServer(mux)
	defer server.Close()

	download, err := client.Get(server.URL + "/latest")
	if err != nil {
		close(refused)
		return err
	}
	defer download.Body.Close()

	// The download holds the only connection that the pool allows.
	_, err = client.Get(server.URL + "/latest")
	close(refused)
	if !errors.Is(err, silkpool.ErrPoolFull) {
		return fmt.Errorf("got %v, want a refusal", err)
	}
	_, err = io.Copy(io.Discard, download.Body)
	return err
}
