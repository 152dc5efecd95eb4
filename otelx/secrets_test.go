package otelx_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/silkpool/silkpool"
	"github.com/silkpool/silkpool/internal/test/wait"
	"github.com/silkpool/silkpool/internal/test/wiretest"
	"github.com/silkpool/silkpool/otelx"
)

const secret = "hunter2"

// wantNoSecret searches all that has been exported.
func (b *backend) wantNoSecret() {
	b.t.Helper()
	spans, err := json.Marshal(b.spans.GetSpans())
	if err != nil {
		b.t.Fatal(err)
	}
	if all := fmt.Sprint(string(spans), b.collect()); strings.Contains(all, secret) {
		b.t.Errorf("the secret shows in %s", all)
	}
}

func TestURLsAreRedacted(t *testing.T) {
	keep := []otelx.Option{otelx.WithQueryValues("page"), otelx.WithQueryValues("sort")}
	for _, c := range []struct {
		url, opaque, want string
		opts              []otelx.Option
	}{
		{url: "http://hunter2:hunter2@a.test:81/p", want: "http://a.test:81/p"},
		{url: "http://a.test/p#access_token=hunter2", want: "http://a.test/p"},
		{url: "http://a.test/p?key=hunter2&&key=2;b=hunter2", want: "http://a.test/p?key=REDACTED&&key=REDACTED"},
		{url: "http://a.test?hunter2&hunter2==", want: "http://a.test?REDACTED&REDACTED"},
		{url: "http://a.test?\xff=1", want: "http://a.test?\uFFFD=REDACTED"},
		{url: "hunter2:hunter2@a.test/p", want: "REDACTED"},
		{url: "http://a.test", opaque: "//u:hunter2@a.test/p%2F?k=hunter2", want: "http://a.test/p%2F"},
		{url: "http://a.test", opaque: "http://u:hunter2@a.test", want: "http://a.test"},
		{url: "http://a.test?k=hunter2", opaque: "/p//q", want: "http://a.test/p//q?k=REDACTED"},
		{url: "http://a.test?page=2&k=hunter2&sort=up", opts: keep, want: "http://a.test?page=2&k=REDACTED&sort=up"},
		{url: "http://a.test?page=2;k=hunter2", opts: keep, want: "http://a.test?page=REDACTED"},
		{url: "https://u:hunter2@a.test/hunter2?hunter2=1", opts: []otelx.Option{otelx.WithoutURLPath()}, want: "https://a.test"},
	} {
		r, req := newFixture(t, failDial(io.EOF), c.opts...), request(wait.Context(t, wait.Limit), "GET", c.url, nil)
		if c.opaque != "" {
			req.URL.Opaque = c.opaque
		}
		before := req.URL.String()
		r.RoundTrip(req)
		same(t, "url.full", attrsOf(r.ended(1)[0].Attributes)["url.full"], c.want)
		same(t, "the caller's URL", req.URL.String(), before)
		r.wantNoSecret()
	}
}

func TestErrorTextsStayOutOfTelemetry(t *testing.T) {
	serve := func(reply string) string { return wiretest.Serve(t, sendAndClose(reply)).URL }
	for name, c := range map[string]struct {
		url string
		cfg silkpool.Config
	}{
		"proxy URL":     {"http://origin.test", through("http://user:hunter2@[")},
		"proxy's words": {"https://origin.test", through(serve(status("407 hunter2 is wrong")))},
		"dialer":        {"http://origin.test", failDial(&url.Error{Op: "Get", URL: "http://a.test?k=hunter2", Err: errors.New("no")})},
		"header":        {url: serve("HTTP/1.1 200 OK\r\nSet-Cookie: hunter2\x00\r\n\r\n")},
		"trailer":       {url: serve("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n0\r\nhunter2\r\n\r\n")},
	} {
		t.Run(name, func(t *testing.T) {
			r := newFixture(t, c.cfg)
			if err := fetch(r.client, request(wait.Context(t, wait.Limit), http.MethodGet, c.url, nil)); !strings.Contains(fmt.Sprint(err), secret) {
				t.Fatalf("the error %q has nothing to hide", err)
			}
			r.ended(1)
			r.wantNoSecret()
		})
	}
}
