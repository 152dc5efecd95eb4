package otelx

import (
	"fmt"

	"go.opentelemetry.io/otel"
)

// panicTarget says who gets a panic in the user's telemetry code: a sampler, span
// processor, attribute filter or provider.
type panicTarget int

const (
	toCaller       panicTarget = iota
	toErrorHandler             // for our own goroutines, where a panic would end the process
)

// call runs userCode, which must only call OpenTelemetry, so that no bug of ours is recovered.
func (target panicTarget) call(userCode func()) {
	if target == toErrorHandler {
		defer func() {
			if value := recover(); value != nil {
				otel.Handle(fmt.Errorf("otelx: a telemetry callback panicked: %v", value))
			}
		}()
	}
	userCode()
}
