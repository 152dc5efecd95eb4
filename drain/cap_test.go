package drain_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/silkpool/silkpool"
	"github.com/silkpool/silkpool/drain"
	"github.com/silkpool/silkpool/internal/test/wait"
	"github.com/silkpool/silkpool/internal/test/wiretest"
)

var framings = map[string]framing{"length": sized, "chunked": chunked, "close-delimited": closeDelimited}

// everyBody returns each framing of each kind of payload.
func everyBody() map[string]reply {
	const lead = "read by the caller"
	payload := filler(40_000) // several buffers long
	zipLead, zipRest := gzipped(lead, payload)
	bodies := map[string]reply{}
	for name, frame := range framings {
		bodies[name+"/unread"] = frame("", "", payload)
		bodies[name+"/mid-body"] = frame("", lead, payload).afterReading(len(lead))
		bodies[name+"/gzip not started"] = frame(gzipCoded, "", zipLead+zipRest)
		bodies[name+"/gzip started"] = frame(gzipCoded, zipLead, zipRest).afterReading(len(lead))
	}
	return bodies
}

func TestABodyUpToTheCapCompletes(t *testing.T) {
	for name, body := range everyBody() {
		for where, spare := range map[string]int64{"one under": 1, "on": 0} {
			t.Run(name+"/"+where, func(t *testing.T) {
				eachWrapping(t, func(t *testing.T, r *rig) {
					wire := int64(len(body.rest))
					r.wantDrained(r.get(body), wire+spare, drain.Result{WireBytes: wire, Reusable: !body.hangUp})
				})
			})
		}
	}
}

func TestABodyOneByteOverTheCapCostsItsConnection(t *testing.T) {
	for name, body := range everyBody() {
		t.Run(name, func(t *testing.T) {
			eachWrapping(t, func(t *testing.T, r *rig) {
				maxBytes := int64(len(body.rest)) - 1
				if got := r.wantFailure(wait.Context(t, longTimeout), r.get(body), maxBytes, drain.ErrCapReached); got.WireBytes > maxBytes {
					t.Errorf("took %d bytes under a cap of %d", got.WireBytes, maxBytes)
				}
				r.wantClosedAs("drain_cap")
			})
		})
	}
}

func TestTheCapHoldsAtEveryByteOfChunkFraming(t *testing.T) {
	body := chunked("", "", "payload")
	r := newRig(t, silkpool.Config{})
	for maxBytes := int64(1); maxBytes < int64(len(body.rest)); maxBytes++ {
		if got := r.wantFailure(wait.Context(t, longTimeout), r.get(body), maxBytes, drain.ErrCapReached); got.WireBytes > maxBytes {
			t.Errorf("took %d bytes under a cap of %d", got.WireBytes, maxBytes)
		}
	}
}

func TestTheDefaultAndTheLargestCap(t *testing.T) {
	for maxBytes, size := range map[int64]int{0: 65_536, 1_048_576: 1_048_576} {
		t.Run(fmt.Sprint(maxBytes), func(t *testing.T) {
			r := newRig(t, silkpool.Config{})
			r.wantDrained(r.get(sized("", "", filler(size))), maxBytes, drain.Result{WireBytes: int64(size), Reusable: true})
			r.wantFailure(wait.Context(t, longTimeout), r.get(sized("", "", filler(size+1))), maxBytes, drain.ErrCapReached)
		})
	}
}

func TestALengthDeclaredBeyondTheCapFailsWithoutWaiting(t *testing.T) {
	for name, c := range map[string]struct {
		first string
		taken int64
	}{
		"length":     {statusOK + "Content-Length: 101\r\n\r\n", 0},
		"gzip":       {statusOK + gzipCoded + "Content-Length: 101\r\n\r\n", 0},
		"chunk size": {statusOK + chunkedHead + "65\r\n", 4},
	} {
		t.Run(name, func(t *testing.T) {
			eachWrapping(t, func(t *testing.T, r *rig) {
				if got := r.wantFailure(wait.Context(t, longTimeout), r.get(reply{first: c.first}), 100, drain.ErrCapReached); got.WireBytes != c.taken {
					t.Errorf("took %d bytes, want %d", got.WireBytes, c.taken)
				}
			})
		})
	}
}

func TestBytesBufferedButUnreadCount(t *testing.T) {
	body := sized("", filler(100), filler(50)).afterReading(30)
	eachWrapping(t, func(t *testing.T, r *rig) {
		r.wantDrained(r.get(body), 120, drain.Result{WireBytes: 120, Reusable: true})
		r.wantFailure(wait.Context(t, longTimeout), r.get(body), 119, drain.ErrCapReached)
	})
}

func TestAnEndlessBodyStopsAtTheCap(t *testing.T) {
	server := wiretest.Serve(t, func(c *wiretest.Conn) {
		c.Request()
		for ok := c.Send(statusOK + chunkedHead); ok; {
			ok = c.Send(strings.Repeat(chunk(filler(50)), 20))
		}
	})
	transport := silkpool.New(silkpool.Config{})
	resp, err := (&http.Client{Transport: transport}).Get(server.URL)
	if err != nil {
		t.Fatal(err)
	}
	got, err := drain.Response(wait.Context(t, longTimeout), resp, 0)
	if err != drain.ErrCapReached || got.WireBytes > 65_536 || got.WireBytes < 65_536-50 || transport.Counts().Total != 0 {
		t.Errorf("drain = %+v, %v, leaving %+v", got, err, transport.Counts())
	}
}

func TestDecodedOutputIsCappedAt16MiB(t *testing.T) {
	bomb := func(size int) reply {
		lead, rest := gzipped("a", filler(size))
		return sized(gzipCoded, lead, rest)
	}
	on, over := bomb(16<<20), bomb(16<<20+1)
	r := newRig(t, silkpool.Config{})
	r.wantDrained(r.get(on.afterReading(1)), 0, drain.Result{WireBytes: int64(len(on.rest)), Reusable: true})
	r.wantFailure(wait.Context(t, longTimeout), r.get(over.afterReading(1)), 0, drain.ErrCapReached)
	r.wantClosedAs("drain_cap")

	// A decoder that the caller has not started is not run, so there is no output to cap.
	lead, _ := gzipped("a", "")
	r.wantDrained(r.get(over), 0, drain.Result{WireBytes: int64(len(lead) + len(over.rest)), Reusable: true})
}
