package drain_test

import (
	"compress/gzip"
	"context"
	"errors"
	"io"
	"net/http"
	"testing"

	"github.com/silkpool/silkpool"
	"github.com/silkpool/silkpool/drain"
	"github.com/silkpool/silkpool/internal/test/fakeio"
	"github.com/silkpool/silkpool/internal/test/wait"
)

func TestTheDeadlineEndsAStalledDrain(t *testing.T) {
	for name, body := range everyBody() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			eachWrapping(t, func(t *testing.T, r *rig) {
				resp := r.get(body.stalled())
				r.wantFailure(wait.Context(t, shortTimeout), resp, 0, context.DeadlineExceeded)
			})
		})
	}
}

// onRead returns a wrapper that calls do before each Read but the first.
func onRead(do func()) func(io.ReadCloser) io.ReadCloser {
	return func(body io.ReadCloser) io.ReadCloser {
		begun := false
		return fakeio.ReadCloser(fakeio.ReaderFunc(func(p []byte) (int, error) {
			if begun {
				do()
			}
			begun = true
			return body.Read(p)
		}), body)
	}
}

func TestCancellingEitherContextEndsTheDrainWithItsCause(t *testing.T) {
	cause := errors.New("no longer wanted")
	for _, which := range []string{"the drain's", "the request's"} {
		t.Run(which, func(t *testing.T) {
			canceled, cancel := context.WithCancelCause(wait.Context(t, longTimeout))
			defer cancel(nil)
			drainCtx, requestCtx := canceled, wait.Context(t, longTimeout)
			if which == "the request's" {
				drainCtx, requestCtx = requestCtx, drainCtx
			}
			r := newRig(t, silkpool.Config{})
			resp := r.do(requestCtx, http.MethodGet, sized("", "lead", "x").stalled())
			resp.Body = onRead(func() { cancel(cause) })(resp.Body)
			if got := r.wantFailure(drainCtx, resp, 0, cause); got.WireBytes != 4 {
				t.Errorf("WireBytes = %d, want the 4 that came", got.WireBytes)
			}
		})
	}
}

func TestStallTimeoutStillApplies(t *testing.T) {
	r := newRig(t, silkpool.Config{StallTimeout: shortTimeout})
	ctx := wait.Context(t, longTimeout)
	r.wantFailure(ctx, r.get(sized("", "", "ab").stalled()), 0, context.DeadlineExceeded)
	if ctx.Err() != nil {
		t.Error("the drain ran to its own deadline")
	}
	r.wantClosedAs("timeout")
}

func TestBadFramingComesBackAsItself(t *testing.T) {
	chunks := func(text string) reply { return reply{first: statusOK + chunkedHead, rest: text, hangUp: true} }
	for name, c := range map[string]struct {
		body reply
		want string
	}{
		"size not hex":      {chunks("zz\r\n"), "invalid byte in chunk length"},
		"data overruns":     {chunks("1\r\nabc\r\n"), "malformed chunked encoding"},
		"endless extension": {chunks("1;" + filler(5000)), http.ErrLineTooLong.Error()},
		"cut in a chunk":    {chunks("5\r\nab"), "unexpected EOF"},
		"cut in trailers":   {chunks("0\r\n"), "http: unexpected EOF reading trailer"},
		"short of length":   {reply{first: statusOK + "Content-Length: 5\r\n\r\n", rest: "ab", hangUp: true}, "unexpected EOF"},
	} {
		t.Run(name, func(t *testing.T) {
			eachWrapping(t, func(t *testing.T, r *rig) {
				got, err := drain.Response(wait.Context(t, longTimeout), r.get(c.body), 0)
				if err == nil || err.Error() != c.want || got.Reusable {
					t.Errorf("drain = %+v, %v, want no reuse and %s", got, err, c.want)
				}
				r.wantReuse(false)
			})
		})
	}
}

func TestAStartedDecoderMustVerify(t *testing.T) {
	lead, rest := gzipped("a", filler(1000))
	for name, c := range map[string]struct {
		rest string
		want error
	}{
		"bad checksum":     {withBadChecksum(rest), gzip.ErrChecksum},
		"cut stream":       {rest[:len(rest)-1], io.ErrUnexpectedEOF},
		"trailing garbage": {rest + filler(20), gzip.ErrHeader},
	} {
		for framed, frame := range framings {
			t.Run(name+"/"+framed, func(t *testing.T) {
				eachWrapping(t, func(t *testing.T, r *rig) {
					r.wantFailure(wait.Context(t, longTimeout), r.get(frame(gzipCoded, lead, c.rest).afterReading(1)), 0, c.want)
					r.wantClosedAs("decoder_failed")
				})
			})
		}
	}
}

func TestADecoderThatWasNotStartedIsNotRun(t *testing.T) {
	lead, rest := gzipped("a", filler(1000))
	body := sized(gzipCoded, "", withBadChecksum(lead+rest))
	eachWrapping(t, func(t *testing.T, r *rig) {
		r.wantDrained(r.get(body), 0, drain.Result{WireBytes: int64(len(body.rest)), Reusable: true})
	})
}

func TestABadChecksumAfterReleaseIsOnlyReported(t *testing.T) {
	lead, rest := gzipped("a", filler(1000))
	eachWrapping(t, func(t *testing.T, r *rig) {
		resp := r.get(sized(gzipCoded, lead, withBadChecksum(rest)).whole().afterReading(1))
		if got, err := drain.Response(wait.Context(t, longTimeout), resp, 0); err != gzip.ErrChecksum || got != (drain.Result{Reusable: true}) {
			t.Errorf("drain = %+v, %v, want the verdict already given and a checksum error", got, err)
		}
		r.wantReuse(true)
	})
}

func TestADrainCannotSaveAConnectionThatIsUnfit(t *testing.T) {
	for reason, body := range map[string]reply{
		"response_close":   {first: statusOK + "Connection: close\r\n" + chunkedHead, rest: lastChunk},
		"doubtful_framing": {first: statusOK + "Content-Length: 1\r\n" + chunkedHead, rest: lastChunk},
		"extra_bytes":      {first: statusOK + chunkedHead, rest: lastChunk + "stray"},
	} {
		t.Run(reason, func(t *testing.T) {
			r := newRig(t, silkpool.Config{})
			r.wantDrained(r.get(body), 0, drain.Result{WireBytes: int64(len(lastChunk))})
			r.wantClosedAs(reason)
		})
	}
}

func TestARefusedDrainReadsNothingAndStillCloses(t *testing.T) {
	for name, c := range map[string]struct {
		ctx      context.Context
		maxBytes int64
		want     error
	}{
		"negative cap":  {wait.Context(t, longTimeout), -1, drain.ErrInvalidLimit},
		"cap too large": {wait.Context(t, longTimeout), 1_048_577, drain.ErrInvalidLimit},
		"no deadline":   {t.Context(), 0, drain.ErrNoDeadline},
		"deadline past": {wait.Context(t, 0), 0, context.DeadlineExceeded},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, silkpool.Config{})
			if got := r.wantFailure(c.ctx, r.get(sized("", "", "body")), c.maxBytes, c.want); got.WireBytes != 0 {
				t.Errorf("took %d bytes", got.WireBytes)
			}
		})
	}
}

func TestAMissingResponseOrBodyIsAnError(t *testing.T) {
	for _, resp := range []*http.Response{nil, {}} {
		if _, err := drain.Response(wait.Context(t, longTimeout), resp, 0); err == nil {
			t.Errorf("no error for %v", resp)
		}
	}
}

func TestErrorsNameThemselves(t *testing.T) {
	for err, want := range map[error][2]string{
		drain.ErrInvalidLimit: {"drain_invalid_limit", "drain: maxBytes must be 0 to 1048576"},
		drain.ErrNoDeadline:   {"drain_no_deadline", "drain: the context has no deadline"},
		drain.ErrCapReached:   {"drain_cap_reached", "drain: the body is longer than the cap"},
	} {
		if got := [2]string{err.(interface{ ErrorType() string }).ErrorType(), err.Error()}; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
