//go:build !race

// The race detector makes sync.Pool drop items, and slows these transfers.

package e2e

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"runtime"
	"testing"

	"github.com/silkpool/silkpool"
	"github.com/silkpool/silkpool/internal/test/fakeio"
	"github.com/silkpool/silkpool/internal/test/wiretest"
)

func liveHeap() uint64 {
	runtime.GC()
	runtime.GC() // the second empties sync.Pool
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.HeapAlloc
}

// allocatedBy bounds the growth of the heap during f, whatever the collector does.
func allocatedBy(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestGibibyteTransfersStream(t *testing.T) {
	const size = 1 << 30
	server := wiretest.Serve(t, func(c *wiretest.Conn) {
		for req := c.Head(); req != nil; req = c.Head() {
			uploaded, _ := io.Copy(io.Discard, req.Body)
			c.Send(fmt.Sprintf("HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n", size-uploaded))
			io.CopyN(c.Conn, fakeio.Zeros{}, size-uploaded)
		}
	})
	tr := newTransport(t, silkpool.Config{})
	for name, upload := range map[string]int64{"download": 0, "upload": size} {
		allocated := allocatedBy(func() {
			resp, err := tr.RoundTrip(newRequest(t, context.Background(), "POST", server.URL, io.LimitReader(fakeio.Zeros{}, upload)))
			if err != nil {
				t.Fatal(err)
			}
			if n, err := io.Copy(io.Discard, resp.Body); n != size-upload || err != nil {
				t.Errorf("%s: read %d bytes, %v", name, n, err)
			}
		})
		t.Logf("%s allocated %d KiB", name, allocated>>10)
		if allocated > 4<<20 {
			t.Error("want under 4 MiB")
		}
	}
}

func TestHeapDoesNotGrowWithOrigins(t *testing.T) {
	if testing.Short() {
		t.Skip("opens 100,000 connections")
	}
	// A Unix socket, as that many TCP connections could use up the machine's ports.
	cfg, _ := connKind{unix: true}.serve(t, nil, wiretest.Reply(wiretest.OK))
	tr := newTransport(t, silkpool.Config{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return net.Dial("unix", cfg.UnixSockets["daemon"])
	}})
	heapAfter := func(from, to int) uint64 {
		for i := from; i < to; i++ {
			getOK(t, tr, fmt.Sprintf("http://%d.origin.test", i))
		}
		return liveHeap()
	}
	few, many := heapAfter(0, 10_000), heapAfter(10_000, 100_000)
	t.Logf("heap of %d KiB after 10,000 origins, %d KiB after 100,000", few>>10, many>>10)
	if many > few+few/10 {
		t.Error("want growth within 10%")
	}
}

func TestSmallGetAllocations(t *testing.T) {
	if !canPeek {
		t.Skip("a parked read allocates")
	}
	reply := []byte("HTTP/1.1 200 OK\r\nServer: test\r\nContent-Type: application/json\r\nContent-Length: 2\r\n\r\n{}")
	server := wiretest.Serve(t, func(c *wiretest.Conn) {
		// This server allocates nothing, as its allocations would be counted too.
		for line, err := c.R.ReadSlice('\n'); err == nil; line, err = c.R.ReadSlice('\n') {
			if bytes.Equal(line, []byte("\r\n")) {
				c.Write(reply)
			}
		}
	})
	tr := newTransport(t, silkpool.Config{})
	req := newRequest(t, context.Background(), "GET", server.URL+"/items?page=2", nil)
	buf := make([]byte, 16)
	for most, do := range map[float64]func(*http.Request) (*http.Response, error){4: tr.RoundTrip, 9: (&http.Client{Transport: tr}).Do} {
		got := testing.AllocsPerRun(200, func() {
			resp, err := do(req)
			if err != nil {
				t.Fatal(err)
			}
			resp.Body.Read(buf)
			resp.Body.Close()
		})
		t.Logf("%v allocations", got)
		if got > most {
			t.Errorf("want at most %v", most)
		}
	}
}

func TestHeapDoesNotGrowWithPartitions(t *testing.T) {
	if testing.Short() {
		t.Skip("uses a million names")
	}
	// One name in ten gets a connection. The rest reserve a slot, and fail to open it.
	type failKey struct{}
	failure := errors.New("no route")
	tr := newTransport(t, silkpool.Config{MaxPerPartition: 2, DialContext: func(ctx context.Context, network, addr string) (net.Conn, error) {
		if ctx.Value(failKey{}) != nil {
			return nil, failure
		}
		return pipeTo(wiretest.Reply(wiretest.OK))(ctx, network, addr)
	}})
	req, failing := newRequest(t, t.Context(), "GET", origin, nil), context.WithValue(t.Context(), failKey{}, true)
	heapAfter := func(from, to int) uint64 {
		for i := from; i < to; i++ {
			ctx, want := failing, failure
			if i%10 == 0 {
				ctx, want = t.Context(), nil
			}
			if _, err := send(tr, req.WithContext(silkpool.WithPartition(ctx, fmt.Sprint("tenant ", i)))); err != want {
				t.Fatal(err)
			}
		}
		return liveHeap()
	}
	few, many := heapAfter(0, 100_000), heapAfter(100_000, 1_000_000)
	t.Logf("heap of %d KiB after 100,000 partitions, %d KiB after 1,000,000", few>>10, many>>10)
	if many > few+few/10 {
		t.Error("want growth within 10%")
	}
}

func TestUnusedTransportIsSmallWhateverItsLimits(t *testing.T) {
	cfg := silkpool.ConfigFrom(&http.Transport{MaxIdleConns: 20_000, MaxConnsPerHost: 65_536})
	const transports = 100
	each := allocatedBy(func() {
		for range transports {
			silkpool.New(cfg)
		}
	}) / transports
	t.Logf("%d bytes each", each)
	if each > 16_000 {
		t.Error("want under 16 KB")
	}
}
