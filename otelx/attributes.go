package otelx

import (
	"cmp"
	"fmt"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.37.0"
)

// The attributes for which the conventions have no name.
const (
	poolNameKey = attribute.Key("silkpool.pool.name")
	reusedKey   = attribute.Key("silkpool.connection.reused")
	canceledKey = attribute.Key("silkpool.request.canceled")
	droppedKey  = attribute.Key("silkpool.body.dropped")
	limitKey    = attribute.Key("silkpool.limit")
	reasonKey   = attribute.Key("silkpool.close.reason")
)

// other stands for the values that would make an attribute unbounded.
const other = "_OTHER"

// knownMethods are the values of http.request.method.
type knownMethods []string

func methodsFromEnvironment() knownMethods {
	const standard = "GET,POST,PUT,DELETE,HEAD,PATCH,OPTIONS,CONNECT,TRACE,QUERY"
	list := cmp.Or(os.Getenv("OTEL_INSTRUMENTATION_HTTP_KNOWN_METHODS"), standard)
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ' ' })
}

func (k knownMethods) normalize(method string) string {
	if slices.Contains(k, method) {
		return method
	}
	return other
}

func methodOf(req *http.Request) string { return cmp.Or(req.Method, http.MethodGet) }

// resendCount is the number of redirects that led to req.
func resendCount(req *http.Request) (n int) {
	for ; req != nil && req.Response != nil; req = req.Response.Request {
		n++
	}
	return n
}

// outcome is how a request ended, in the bounded terms that spans and metrics share.
type outcome struct {
	version   string // "" if there was no response
	status    int
	errorType string
}

func (o outcome) appendTo(attrs []attribute.KeyValue) []attribute.KeyValue {
	if o.version != "" {
		attrs = append(attrs, semconv.NetworkProtocolVersion(o.version), semconv.HTTPResponseStatusCode(o.status))
	}
	if o.errorType != "" {
		attrs = append(attrs, semconv.ErrorTypeKey.String(o.errorType))
	}
	return attrs
}

// versionOf does not slice resp.Proto, which would keep the whole head alive.
func versionOf(resp *http.Response) string {
	if resp.ProtoMajor == 1 && resp.ProtoMinor == 1 {
		return "1.1"
	}
	return fmt.Sprintf("%d.%d", resp.ProtoMajor, resp.ProtoMinor)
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

// exportable repairs invalid UTF-8, for which OTLP rejects a whole batch.
func exportable(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }
