// Package alerts runs docs/alerts.yml in a real Prometheus that scrapes a real
// otelx. It is a module of its own, so that users do not inherit the exporter.
package alerts
