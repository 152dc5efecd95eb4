package sdk

import (
	"context"
	"net/http"
	"testing"
	"time"

	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
)

func otlpOptions(transport http.RoundTripper) []otlptracehttp.Option {
	return []otlptracehttp.Option{
		otlptracehttp.WithHTTPClient(&http.Client{Transport: transport, Timeout: 10 * time.Second}),
	}
}

func strictOTLPOptions(transport http.RoundTripper) []otlptracehttp.Option {
	return []otlptracehttp.Option{
		otlptracehttp.WithHTTPClient(&http.Client{Transport: transport, Timeout: 10 * time.Second, CheckRedirect: noRedirects}),
		otlptracehttp.WithRetry(otlptracehttp.RetryConfig{Enabled: false}),
	}
}

var otlpSDK = sdk{
	name: "otlp",
	ordinary: func(t *testing.T, transport http.RoundTripper, url string) call {
		return exportSpan(t, url, otlpOptions(transport)...)
	},
	strict: func(t *testing.T, transport http.RoundTripper, url string) call {
		return exportSpan(t, url, strictOTLPOptions(transport)...)
	},
	answer: answerWith(""),
}

// exportSpan keeps the exporter's retries, but not its first pause of five seconds.
func exportSpan(t *testing.T, url string, options ...otlptracehttp.Option) call {
	exporter, err := otlptracehttp.New(t.Context(), append([]otlptracehttp.Option{
		otlptracehttp.WithEndpointURL(url + "/v1/traces"),
		otlptracehttp.WithRetry(otlptracehttp.RetryConfig{
			Enabled: true, InitialInterval: time.Millisecond, MaxInterval: time.Second, MaxElapsedTime: 10 * time.Second,
		}),
	}, options...)...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { exporter.Shutdown(context.Background()) })
	return func(ctx context.Context) error {
		return exporter.ExportSpans(ctx, tracetest.SpanStubs{{Name: "work"}}.Snapshots())
	}
}
