package otelx

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/silkpool/silkpool/drain"
	"github.com/silkpool/silkpool/internal/observe"
)

// call is the telemetry of one RoundTrip. It must never point to the Response or
// its body, or a dropped body would not be collected.
//
// Every use of the tracer, span, meter or propagator runs the user's code, which
// may panic or exit. What must happen in spite of that is deferred.
type call struct {
	t         *Transport
	ctx       context.Context // holds the span
	span      trace.Span
	recording bool
	method    string
	began     time.Time
	meter     requestMeter
	carrier   carrier
	out       http.Request
	upload    countingBody

	// These are fixed once RoundTrip returns.
	conn      observe.Conn
	head      outcome
	headAfter time.Duration

	ended atomic.Bool // whoever sets it reports
}

// ending is how a call ended.
type ending struct {
	at       time.Time // zero for now
	err      error
	received int64 // bytes of the response body, or unknownSize
	dropped  bool
}

// begin starts the telemetry of req, and prepares c.out to be sent in its place.
func (t *Transport) begin(req *http.Request) *call {
	c := &call{t: t, method: t.methods.normalize(methodOf(req)), began: time.Now()}
	ready := false
	defer func() {
		if !ready {
			c.abandon(req)
		}
	}()
	server := t.servers.of(req)
	c.ctx, c.span = t.spans.start(req, c.method, server)
	c.recording = c.span.IsRecording()
	c.meter.begin(c.ctx, t.requests, server, c.method)
	c.copyRequest(req)
	ready = true
	return c
}

// abandon ends a call whose request never reached the Transport, which would
// have closed its body.
func (c *call) abandon(req *http.Request) {
	if c.span != nil {
		defer c.report(ending{err: errPanicked})
	}
	if req.Body != nil {
		req.Body.Close()
	}
}

// copyRequest makes a shallow copy, since the caller fills in Trailer while the
// body is being read.
func (c *call) copyRequest(req *http.Request) {
	c.out = *req.WithContext(c.ctx)
	c.carrier.header = req.Header
	c.t.propagator.Inject(c.ctx, &c.carrier)
	c.out.Header = c.carrier.header
	if c.meter.enabled() {
		c.out.Body = c.upload.measureUpload(req)
	}
}

// settle ends the call with its RoundTrip, or leaves that to the response body.
func (c *call) settle(resp *http.Response, conn observe.Conn, err error) {
	c.conn = conn
	if err != nil {
		c.report(ending{err: err})
		return
	}
	c.head = outcomeOf(resp)
	if resp.Body != http.NoBody && (c.recording || c.meter.enabled()) {
		c.headAfter = time.Since(c.began)
		resp.Body = watchBody(c, resp)
		return
	}
	reported := false
	defer func() {
		if !reported {
			resp.Body.Close() // the caller will never have it
		}
	}()
	c.report(ending{})
	reported = true
}

// endDropped reports a call whose body was collected unclosed. It dates the end
// to the head, since the collector's delay says nothing about the server.
func (c *call) endDropped() {
	c.report(ending{at: c.began.Add(c.headAfter), received: unknownSize, dropped: true})
}

// report ends the span and records the request's metrics. It is called once.
func (c *call) report(end ending) {
	defer c.endSpan(end.at)
	c.meter.leave()
	took := time.Since(c.began)
	if !end.at.IsZero() {
		took = end.at.Sub(c.began)
	}
	result, canceled := c.judge(end.err)
	if c.recording {
		c.t.spans.describeEnd(c.span, result, c.conn)
		switch {
		case canceled:
			c.span.SetAttributes(canceledKey.Bool(true))
		case end.dropped:
			c.span.SetAttributes(droppedKey.Bool(true))
		}
		if result.errorType != "" {
			c.span.SetStatus(codes.Error, c.statusDescription(end.err, result))
		}
	}
	var sent int64
	if c.conn.Acquired {
		sent = c.upload.count.Load()
	}
	if !c.head.answered() {
		end.received = unknownSize
	}
	c.meter.record(c.ctx, seriesKey{c.method, result}, took, sent, end.received)
}

// judge adds the error that ended the call to what its head said. A drain that
// reaches its cap has given up on the body, as an early Close does, and is no failure.
func (c *call) judge(err error) (result outcome, canceled bool) {
	result = c.head
	switch {
	case err == nil, err == drain.ErrCapReached:
	case canceledByCaller(c.ctx, err):
		canceled = true
	case err == context.Canceled && c.head.answered(): // a drain has a context of its own
		canceled = true
	default:
		result.errorType = requestErrorType(c.ctx, err)
	}
	return result, canceled
}

// statusDescription is empty where the status code says it all.
func (c *call) statusDescription(err error, result outcome) string {
	if result == c.head {
		return ""
	}
	return describe(err, result.errorType)
}

// endSpan stands between defer and End, which would record the value of a panic.
func (c *call) endSpan(at time.Time) {
	if at.IsZero() {
		c.span.End()
	} else {
		c.span.End(trace.WithTimestamp(at))
	}
}
