package otelx_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/silkpool/silkpool"
	"github.com/silkpool/silkpool/otelx"
)

func ExampleNewTransport() {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	recorder := tracetest.NewSpanRecorder()

	transport, err := otelx.NewTransport(silkpool.New(silkpool.Config{}),
		otelx.WithName("billing"),
		otelx.WithTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder))))
	if err != nil {
		log.Fatal(err)
	}
	defer transport.Close()

	client := &http.Client{Transport: transport}
	resp, err := client.Get(server.URL + "/invoices")
	if err != nil {
		log.Fatal(err)
	}
	resp.Body.Close()

	span := recorder.Ended()[0]
	fmt.Println(span.Name(), span.Status().Code)
	for _, attr := range span.Attributes() {
		if attr.Key == "silkpool.pool.name" || attr.Key == "error.type" {
			fmt.Println(attr.Key, attr.Value.AsString())
		}
	}
	// Output:
	// GET Error
	// silkpool.pool.name billing
	// error.type 404
}
