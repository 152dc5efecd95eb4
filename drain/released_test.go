package drain_test

import (
	"io"
	"net/http"
	"testing"

	"github.com/silkpool/silkpool/drain"
	"github.com/silkpool/silkpool/internal/test/wait"
)

func TestAReleasedBodyGivesTheVerdictAlreadyGiven(t *testing.T) {
	zipLead, zipRest := gzipped("a", filler(1000))
	leave := func(io.ReadCloser) {}
	finish := func(body io.ReadCloser) { io.Copy(io.Discard, body) }
	for fields, reusable := range map[string]bool{"": true, "Connection: close\r\n": false} {
		for name, c := range map[string]struct {
			method string
			body   reply
			use    func(io.ReadCloser)
		}{
			"empty":                    {"GET", sized(fields, "", ""), leave},
			"204":                      {"GET", reply{first: "HTTP/1.1 204 No Content\r\n" + fields + "\r\n"}, leave},
			"HTTP/1.0":                 {"GET", reply{first: "HTTP/1.0 304 Same\r\nConnection: keep-alive\r\n" + fields + "\r\n"}, leave},
			"HEAD":                     {"HEAD", reply{first: statusOK + fields + "Content-Length: 500\r\n\r\n"}, leave},
			"copied out":               {"GET", sized(fields, "", filler(500)).whole(), leave},
			"copied out, chunked":      {"GET", chunked(fields, "", filler(500)).whole(), leave},
			"copied out, gzip started": {"GET", sized(fields+gzipCoded, zipLead, zipRest).whole().afterReading(1), leave},
			"copied out and closed":    {"GET", sized(fields, "", filler(500)).whole(), func(b io.ReadCloser) { b.Close() }},
			"finished":                 {"GET", chunked(fields, "", filler(500)), finish},
			"finished, gzip":           {"GET", sized(fields+gzipCoded, zipLead, zipRest), finish},
			"finished and closed":      {"GET", sized(fields, "", filler(500)), func(b io.ReadCloser) { finish(b); b.Close() }},
		} {
			t.Run(name+"/"+map[bool]string{true: "kept", false: "not kept"}[reusable], func(t *testing.T) {
				eachWrapping(t, func(t *testing.T, r *rig) {
					resp := r.do(t.Context(), c.method, c.body)
					c.use(resp.Body)
					r.wantDrained(resp, 1, drain.Result{Reusable: reusable})
				})
			})
		}
	}
}

func TestABodyClosedUnfinishedCannotBeDrained(t *testing.T) {
	eachWrapping(t, func(t *testing.T, r *rig) {
		resp := r.get(sized("", "", "body"))
		resp.Body.Close()
		got, err := drain.Response(wait.Context(t, longTimeout), resp, 0)
		if got != (drain.Result{}) || err == nil || err.Error() != "http: read on closed response body" {
			t.Errorf("drain = %+v, %v", got, err)
		}
		r.wantReuse(false)
	})
}

func TestADrainedBodyIsClosed(t *testing.T) {
	for name, body := range map[string]reply{"streamed": sized("", "", "body"), "copied out": sized("", "", "body").whole()} {
		t.Run(name, func(t *testing.T) {
			eachWrapping(t, func(t *testing.T, r *rig) {
				resp := r.get(body)
				r.wantDrained(resp, 0, drain.Result{WireBytes: int64(len(body.rest)), Reusable: true})
				if _, err := resp.Body.Read(make([]byte, 1)); err == nil || err.Error() != "http: read on closed response body" {
					t.Errorf("Read after the drain gives %v", err)
				}
			})
		})
	}
}

func TestASecondDrainLeavesTheConnectionsNextUserAlone(t *testing.T) {
	eachWrapping(t, func(t *testing.T, r *rig) {
		first := r.get(sized("", "", "first"))
		r.wantDrained(first, 0, drain.Result{WireBytes: 5, Reusable: true})
		next := r.get(sized("", "", "the next"))
		if got, err := drain.Response(wait.Context(t, longTimeout), first, 1); got != (drain.Result{Reusable: true}) || err != nil {
			t.Errorf("second drain = %+v, %v", got, err)
		}
		r.wantDrained(next, 0, drain.Result{WireBytes: 8, Reusable: true})
	})
}

func TestADrainDeliversTrailers(t *testing.T) {
	eachWrapping(t, func(t *testing.T, r *rig) {
		body := chunked("", "", "payload")
		resp := r.do(t.Context(), http.MethodGet, body)
		r.wantDrained(resp, 0, drain.Result{WireBytes: int64(len(body.rest)), Reusable: true})
		if got := resp.Trailer.Get("Digest"); got != "abc" {
			t.Errorf("the trailer is %q", got)
		}
	})
}
