// Command otel prints the spans and the main metrics of a few requests to a server
// of its own: a redirect, a slow download, and a refusal during that download.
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
	"time"

	"go.opentelemetry.io/otel/propagation"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/silkpool/silkpool"
	"github.com/silkpool/silkpool/otelx"
)

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) error {
	// These two keep the telemetry in memory. A real program gives the providers exporters.
	spans, metrics := tracetest.NewSpanRecorder(), sdkmetric.NewManualReader()

	transport, err := otelx.NewTransport(silkpool.New(silkpool.Config{MaxPerOrigin: 1}),
		otelx.WithName("example"),
		otelx.WithTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))),
		otelx.WithMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(metrics))),
		otelx.WithPropagators(propagation.TraceContext{}))
	if err != nil {
		return err
	}
	defer transport.Close()
	client := &http.Client{Transport: transport, Timeout: time.Minute}

	server, finishDownload := startServer()
	defer server.Close()
	defer finishDownload()

	download, err := client.Get(server.URL + "/latest")
	if err != nil {
		return err
	}
	defer download.Body.Close()

	// The download holds the only connection that the pool allows.
	_, err = client.Get(server.URL + "/latest")
	if !errors.Is(err, silkpool.ErrPoolFull) {
		return fmt.Errorf("got %v, want a refusal", err)
	}
	var duringDownload metricdata.ResourceMetrics
	if err := metrics.Collect(ctx, &duringDownload); err != nil {
		return err
	}
	finishDownload()
	if _, err := io.Copy(io.Discard, download.Body); err != nil {
		return err
	}

	fmt.Fprintln(out, "Spans, in the order in which they ended:")
	printSpans(out, spans.Ended())
	fmt.Fprintln(out, "\nMetrics during the download (docs/telemetry.md lists them all):")
	return printMetrics(out, duringDownload)
}

// startServer redirects /latest to a report, whose body it sends once finish is called.
func startServer() (server *httptest.Server, finish func()) {
	finished, finish := context.WithCancel(context.Background())
	mux := http.NewServeMux()
	mux.Handle("/latest", http.RedirectHandler("/report?token=s3cret", http.StatusFound))
	mux.HandleFunc("/report", func(w http.ResponseWriter, _ *http.Request) {
		http.NewResponseController(w).Flush()
		<-finished.Done()
		io.WriteString(w, "all is well\n")
	})
	return httptest.NewServer(mux), finish
}
