package otelx

import (
	"context"
	"net"
	"net/http"
	"sync"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.37.0"
	"go.opentelemetry.io/otel/trace"
)

// spans starts the client spans of one pool.
type spans struct {
	tracer   trace.Tracer
	pool     []attribute.KeyValue
	redactor redactor
}

var clientKind = trace.WithSpanKind(trace.SpanKindClient)

// attrBuffer holds the arguments of one call to a tracer or span, which copies what
// it keeps. Reusing it saves four allocations for each request.
type attrBuffer struct {
	attrs [8]attribute.KeyValue
	// starts[n] are the options of a client span with the first n of attrs.
	starts [9][]trace.SpanStartOption
}

var attrBuffers = sync.Pool{New: func() any { return new(attrBuffer) }}

func getAttrBuffer() *attrBuffer { return attrBuffers.Get().(*attrBuffer) }

func (b *attrBuffer) startOptions(n int) []trace.SpanStartOption {
	if b.starts[n] == nil {
		b.starts[n] = []trace.SpanStartOption{clientKind, trace.WithAttributes(b.attrs[:n:n]...)}
	}
	return b.starts[n]
}

func (b *attrBuffer) release() {
	clear(b.attrs[:])
	attrBuffers.Put(b)
}

func newSpans(tracer trace.Tracer, cfg *config) *spans {
	return &spans{tracer: tracer, pool: cfg.poolAttrs(), redactor: cfg.redactor}
}

// start gives the span all that the request says, so that a sampler can use it.
func (s *spans) start(req *http.Request, method string, server server) (context.Context, trace.Span) {
	buf := getAttrBuffer()
	defer buf.release()
	attrs := append(buf.attrs[:0], s.pool...)
	attrs = append(attrs, methodAttr(method), semconv.URLFull(s.redactor.full(req.URL)))
	attrs = server.appendTo(attrs)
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

func appendPeer(attrs []attribute.KeyValue, peer net.Addr) []attribute.KeyValue {
	switch peer := peer.(type) {
	case *net.TCPAddr:
		return append(attrs, semconv.NetworkPeerAddress(peer.IP.String()), semconv.NetworkPeerPort(peer.Port))
	case *net.UnixAddr:
		return append(attrs, semconv.NetworkPeerAddress(peer.Name))
	}
	return attrs
}
