package otelx

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"sync"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.37.0"
)

const (
	// maxOddStatuses is how many status codes that net/http has no name for get
	// series of their own. Real servers use a few, such as 499 and 522.
	maxOddStatuses = 16
	omittedStatus  = -1
)

// outcome is how a request ended.
type outcome struct {
	version   string // "" if there was no response
	status    int
	errorType string
}

func outcomeOf(resp *http.Response) outcome {
	// Slicing resp.Proto would keep the whole head alive.
	o := outcome{version: "1.1", status: resp.StatusCode}
	if resp.ProtoMajor != 1 || resp.ProtoMinor != 1 {
		o.version = fmt.Sprintf("%d.%d", resp.ProtoMajor, resp.ProtoMinor)
	}
	if o.status >= 400 || o.status < 100 {
		o.errorType = strconv.Itoa(o.status)
	}
	return o
}

func (o outcome) answered() bool { return o.version != "" }

func (o outcome) appendTo(attrs []attribute.KeyValue) []attribute.KeyValue {
	if o.answered() {
		attrs = append(attrs, semconv.NetworkProtocolVersion(o.version))
	}
	if o.answered() && o.status != omittedStatus {
		attrs = append(attrs, semconv.HTTPResponseStatusCode(o.status))
	}
	if o.errorType != "" {
		attrs = append(attrs, semconv.ErrorTypeKey.String(o.errorType))
	}
	return attrs
}

// outcomeLimiter keeps a peer, which may answer with any of a hundred versions
// and a thousand statuses, from making a series of each.
type outcomeLimiter struct {
	mu  sync.Mutex
	odd []int
}

// limit returns o as metrics show it.
func (l *outcomeLimiter) limit(o outcome) outcome {
	if !o.answered() {
		return o
	}
	if o.version != "1.1" && o.version != "1.0" {
		o.version = other
	}
	if http.StatusText(o.status) == "" && !l.admit(o.status) {
		if o.errorType == strconv.Itoa(o.status) {
			o.errorType = other
		}
		o.status = omittedStatus
	}
	return o
}

func (l *outcomeLimiter) admit(status int) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	known := slices.Contains(l.odd, status)
	if !known && len(l.odd) < maxOddStatuses {
		l.odd, known = append(l.odd, status), true
	}
	return known
}
