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
	peers    peers
}

var clientKind = trace.WithSpanKind(trace.SpanKindClient)

// scratch holds the arguments of one call to a tracer or span, which copies what
// it keeps. Passed through an interface, they would otherwise go to the heap.
type scratch struct {
	attrs [8]attribute.KeyValue
	// starts[n] are the options of a client span with the first n of attrs.
	starts [9][]trace.SpanStartOption
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

func (s *scratch) startOptions(n int) []trace.SpanStartOption {
	if s.starts[n] == nil {
		s.starts[n] = []trace.SpanStartOption{clientKind, trace.WithAttributes(s.attrs[:n:n]...)}
	}
	return s.starts[n]
}

func (s *scratch) release() {
	clear(s.attrs[:])
	scratches.Put(s)
}

func newSpans(tracer trace.Tracer, cfg *config) *spans {
	s := &spans{tracer: tracer, pool: cfg.poolAttrs(), redactor: cfg.redactor}
	s.peers.text.limit = keptPeers
	return s
}

// start gives the span all that the request says, so that a sampler can use it.
func (s *spans) start(req *http.Request, method string, server *server) (context.Context, trace.Span) {
	buf := scratches.Get().(*scratch)
	defer buf.release()
	attrs := append(buf.attrs[:0], s.pool...)
	attrs = append(attrs, methodAttr(method), semconv.URLFull(s.redactor.full(req.URL)))
	attrs = append(attrs, server.spanAttrs...)
	if resends := resendCount(req); resends > 0 {
		attrs = append(attrs, semconv.HTTPRequestResendCount(resends))
	}
	name := method
	if method == other {
		name = "HTTP"
		attrs = append(attrs, semconv.HTTPRequestMethodOriginal(exportable(methodOf(req))))
	}
	return s.tracer.Start(req.Context(), name, buf.startOptions(len(attrs))...)
}

// describeEnd adds what has become known since start.
func (s *spans) describeEnd(span trace.Span, result outcome, conn observe.Conn) {
	buf := scratches.Get().(*scratch)
	defer buf.release()
	attrs := result.appendTo(buf.attrs[:0])
	if conn.Acquired {
		attrs = append(s.peers.appendTo(attrs, conn.Peer), reusedKey.Bool(conn.Reused))
	}
	span.SetAttributes(attrs...)
}
