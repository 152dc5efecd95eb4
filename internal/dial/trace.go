package dial

import (
	"context"
	"net/http/httptrace"
)

var noHooks httptrace.ClientTrace

func traceOf(ctx context.Context) *httptrace.ClientTrace {
	if trace := httptrace.ContextClientTrace(ctx); trace != nil {
		return trace
	}
	return &noHooks
}

// withoutConnectHooks keeps package net from calling ConnectStart and
// ConnectDone, and leaves it the DNS hooks.
func withoutConnectHooks(ctx context.Context) context.Context {
	trace := traceOf(ctx)
	if trace.ConnectStart == nil && trace.ConnectDone == nil {
		return ctx
	}
	// Package net finds its hooks under a private key, which WithClientTrace sets
	// only if there is such a hook. Given ctx itself, it would add the old ones.
	quiet := &httptrace.ClientTrace{DNSStart: trace.DNSStart, DNSDone: trace.DNSDone, ConnectStart: func(string, string) {}}
	return overlay{ctx, httptrace.WithClientTrace(context.Background(), quiet)}
}

// overlay is a context in which the values of top come first.
type overlay struct {
	context.Context
	top context.Context
}

func (c overlay) Value(key any) any {
	if value := c.top.Value(key); value != nil {
		return value
	}
	return c.Context.Value(key)
}
