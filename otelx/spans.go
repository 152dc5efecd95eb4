package otelx

import (
	"context"
	"net/http"
	"sync"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.37.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/silkpool/silkpool/internal/observe"
)

// spans starts the client spans of one pool.
type spans struct {
	tracer   trace.Tracer
	pool     []attribute.KeyValue
	redactor redactor
}

var clientKind = trace.WithSpanKind(trace.SpanKindClient)

// scratch holds the arguments of one call to a tracer or span, which copies what
// it keeps. Passed through an interface, they would otherwise go to the heap.
type scratch struct {
	attrs [8]attribute.KeyValue
	opts  [2]trace.SpanStartOption
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

func (s *scratch) release() {
	*s = scratch{}
	scratches.Put(s)
}

func newSpans(tracer trace.Tracer, cfg *config) *spans {
	return &spans{tracer: tracer, pool: cfg.poolAttrs(), redactor: cfg.redactor}
}

// start gives the span all that the request says, so that a sampler can use it.
func (s *spans) start(req *http.Request, method string, server server) (context.Context, trace.Span) {
	buf := scratches.Get().(*scratch)
	defer buf.release()
	attrs := append(buf.attrs[:0], s.pool...)
	attrs = append(attrs, methodAttr(method), semconv.URLFull(s.redactor.full(req.URL)))
	if server.Host != "" {
		attrs = append(attrs, semconv.ServerAddress(exportable(server.spelling)), semconv.ServerPort(portOf(server.Origin)))
	}
	if resends := resendCount(req); resends > 0 {
		attrs = append(attrs, semconv.HTTPRequestResendCount(resends))
	}
	name := method
	if method == other {
		name = "HTTP"
		attrs = append(attrs, semconv.HTTPRequestMethodOriginal(exportable(methodOf(req))))
	}
	return s.tracer.Start(req.Context(), name, append(buf.opts[:0], clientKind, trace.WithAttributes(attrs...))...)
}

// describeEnd adds what has become known since start.
func (s *spans) describeEnd(span trace.Span, result outcome, conn observe.Conn) {
	buf := scratches.Get().(*scratch)
	defer buf.release()
	attrs := result.appendTo(buf.attrs[:0])
	if conn.Acquired {
		attrs = append(appendPeer(attrs, conn.Peer), reusedKey.Bool(conn.Reused))
	}
	span.SetAttributes(attrs...)
}
