package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"sync"
	"time"
)

// streamBufferSize is what a bufio.Scanner would read an event stream with.
const streamBufferSize = 4 << 10

var streamLayouts = []workload{
	{title: "Bare connection", callers: footprintConns, reply: eventStream},
	{title: "Wrapped connection", callers: footprintConns, reply: eventStream, wrapped: true},
}

// streamFootprint measures event streams whose readers have had one event, and are
// blocked in Read. It counts the readers' stacks, but not their buffers.
func streamFootprint(who contender, j *job) (footprint, error) {
	buffers, errs := make([][streamBufferSize]byte, j.callers), make([]error, j.callers)
	empty := readMemory()
	c, err := who.open(j)
	if err != nil {
		return footprint{}, err
	}
	made := readMemory()

	ctx, cancel := context.WithCancel(context.Background())
	defer time.AfterFunc(requestTimeout, cancel).Stop()
	// Streams open one at a time. Otherwise the goroutines of many dials leave gaps
	// between the readers' stacks, which the runtime counts as in use.
	opened := make(chan struct{})
	var finished sync.WaitGroup
	for i := range j.callers {
		finished.Go(func() {
			body, err := c.(*stdClient).openStream(ctx, buffers[i][:])
			opened <- struct{}{}
			if err == nil {
				err = readUntilCanceled(body, buffers[i][:])
			}
			errs[i] = err
		})
		<-opened
	}
	got := newFootprint(who, j, empty, made, readMemory())
	runtime.KeepAlive(buffers)
	cancel()
	finished.Wait()
	c.close()
	return got, cmp.Or(cmp.Or(errs...), awaitGoroutines(empty.goroutines))
}

// openStream sends the job's request, and reads the first event into buf.
func (c *stdClient) openStream(ctx context.Context, buf []byte) (io.ReadCloser, error) {
	req, _ := c.job.newRequest(c.job.urls(0)[0])
	resp, err := c.do(req.WithContext(ctx))
	if err != nil {
		return nil, err
	}
	length, err := io.ReadAtLeast(resp.Body, buf, c.job.reply.length)
	if err = cmp.Or(err, checkReply(resp.StatusCode, length, c.job.reply.length)); err != nil {
		resp.Body.Close()
		return nil, err
	}
	return resp.Body, nil
}

// readUntilCanceled fails if the stream ends or goes on before its context is cancelled.
func readUntilCanceled(body io.ReadCloser, buf []byte) error {
	defer body.Close()
	if n, err := body.Read(buf); n > 0 || !errors.Is(err, context.Canceled) {
		return fmt.Errorf("got %d bytes and %v, want a quiet stream", n, err)
	}
	return nil
}
