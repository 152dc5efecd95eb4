package otelx

import (
	"fmt"

	"go.opentelemetry.io/otel"

	"github.com/silkpool/silkpool/internal/task"
)

// goReporting runs work, which calls the user's code, on a new goroutine. No
// caller could recover a panic there, so it goes to OpenTelemetry's error handler.
func goReporting(work func()) *task.Task {
	return task.Go(func() error {
		defer func() {
			if cause := recover(); cause != nil {
				otel.Handle(fmt.Errorf("otelx: a telemetry callback panicked: %v", cause))
			}
		}()
		work()
		return nil
	})
}
