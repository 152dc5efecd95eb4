package otelx

import (
	"context"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/silkpool/silkpool/drain"
	"github.com/silkpool/silkpool/internal/observe"
)

// call is the telemetry of one RoundTrip. It must never point to the Response or
// its body, or a dropped body would not be collected.
type call struct {
	t       *Transport
	ctx     context.Context // holds the span
	span    trace.Span
	method  string
	began   time.Time
	meter   requestMeter
	carrier carrier
	out     http.Request

	// These are fixed once RoundTrip returns.
	conn         observe.Conn
	head         outcome
	headAfter    time.Duration
	declaredSize int64         // of the request body
	upload       *countingBody // nil unless that size is unknown

	ended atomic.Bool
}

func (t *Transport) begin(req *http.Request) *call {
	c := &call{t: t, method: t.methods.normalize(methodOf(req)), began: time.Now()}
	origin := originOf(req.URL)
	c.ctx, c.span = t.spans.start(req, c.method, origin)
	c.meter = t.requests.begin(c.ctx, origin, c.method)
	return c
}

// outgoing returns the request to send. The copy is shallow, since the caller
// fills in Trailer while the body is being read.
func (c *call) outgoing(req *http.Request) *http.Request {
	out := &c.out
	*out = *req.WithContext(c.ctx)
	c.carrier.header = req.Header
	c.t.propagator.Inject(c.ctx, &c.carrier)
	out.Header = c.carrier.header

	c.declaredSize = max(req.ContentLength, 0)
	// Wrapping hides that a body is in memory or a file, so it is the last resort.
	if c.meter.enabled() && c.declaredSize == 0 && req.Body != nil && req.Body != http.NoBody {
		c.upload = &countingBody{ReadCloser: req.Body}
		out.Body = c.upload
	}
	return out
}

// settle ends the call with its RoundTrip, or leaves that to the response body.
func (c *call) settle(resp *http.Response, conn observe.Conn, err error) {
	c.conn = conn
	if err != nil {
		c.end(0, err)
		return
	}
	c.head = outcome{version: versionOf(resp), status: resp.StatusCode}
	if resp.StatusCode >= 400 || resp.StatusCode < 100 {
		c.head.errorType = strconv.Itoa(resp.StatusCode)
	}
	if resp.Body == http.NoBody || !c.meter.enabled() && !c.span.IsRecording() {
		c.end(0, nil)
		return
	}
	c.headAfter = time.Since(c.began)
	resp.Body = watchBody(c, resp)
}

// end reports the call, unless that has been done. A drain that reaches its cap
// has given up on the body, as an early Close does, and is no failure.
func (c *call) end(responseSize int64, err error) {
	if c.ended.Swap(true) {
		return
	}
	result, description := c.head, ""
	drainCanceled := err == context.Canceled && c.head.version != "" // a drain has a context of its own
	switch {
	case err == nil, err == drain.ErrCapReached:
	case canceledByCaller(c.ctx, err), drainCanceled:
		c.span.SetAttributes(canceledKey.Bool(true))
	default:
		result.errorType = requestErrorType(c.ctx, err)
		description = describe(err, result.errorType)
	}
	c.report(result, description, time.Since(c.began), responseSize)
	c.span.End()
}

// endDropped reports a call whose body was collected unclosed. It dates the end
// to the head, since the collector's delay says nothing about the server.
func (c *call) endDropped() {
	if c.ended.Swap(true) {
		return
	}
	c.span.SetAttributes(droppedKey.Bool(true))
	c.report(c.head, "", c.headAfter, unknownSize)
	c.span.End(trace.WithTimestamp(c.began.Add(c.headAfter)))
}

func (c *call) report(result outcome, description string, took time.Duration, responseSize int64) {
	if c.span.IsRecording() {
		describeEnd(c.span, result, c.conn)
		if result.errorType != "" {
			c.span.SetStatus(codes.Error, description)
		}
	}
	if result.version == "" {
		responseSize = unknownSize
	}
	c.meter.end(c.ctx, seriesKey{c.method, result}, took, c.requestSize(), responseSize)
}

func (c *call) requestSize() int64 {
	switch {
	case !c.conn.Acquired:
		return 0
	case c.upload != nil:
		return c.upload.count.Load()
	}
	return c.declaredSize
}
