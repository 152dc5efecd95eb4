package otelx

import (
	"context"

	"go.opentelemetry.io/otel/metric/noop"
)

// enabled reports whether an instrument records anything.
type enabled func(context.Context) bool

// enabledOf finds the Enabled method, which instruments lack in the oldest
// OpenTelemetry that we support. There, only a no-op is known to be disabled.
func enabledOf[Instrument any](instrument Instrument) enabled {
	switch instrument := any(instrument).(type) {
	case interface{ Enabled(context.Context) bool }:
		return instrument.Enabled
	case noop.Float64Histogram, noop.Int64Histogram, noop.Int64UpDownCounter:
		return func(context.Context) bool { return false }
	}
	return func(context.Context) bool { return true }
}

func (e enabled) or(other enabled) enabled {
	return func(ctx context.Context) bool { return e(ctx) || other(ctx) }
}
