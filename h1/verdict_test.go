package h1_test

import (
	"io"
	"net/http"
	"testing"
	"testing/iotest"
	"time"

	"github.com/silkpool/silkpool/h1"
)

// The reasons that a reply gives by itself are in goodReplies.
func TestTheRequestCanForbidReuse(t *testing.T) {
	for _, c := range []struct {
		name string
		edit func(*http.Request)
		opts h1.Options
		want h1.Reason
	}{
		{name: "nothing against", edit: func(*http.Request) {}},
		{name: "Close", edit: func(r *http.Request) { r.Close = true }, want: h1.RequestClose},
		{name: "option", edit: func(*http.Request) {}, opts: h1.Options{Close: true}, want: h1.RequestClose},
		{name: "field", edit: setField("Connection", "close"), want: h1.RequestClose},
		{name: "later value in lower case", edit: setField("connection", "a", "b, CLOSE"), want: h1.RequestClose},
		{name: "token that cleaning reveals", edit: setField("Connection", "close\r\n"), want: h1.RequestClose},
		{name: "CONNECT", edit: func(r *http.Request) { r.Method = "CONNECT" }, want: h1.Tunnel},
		{name: "CONNECT with a path", edit: func(r *http.Request) { r.Method, r.URL.Path = "CONNECT", "/rpc" }, want: h1.Tunnel},
	} {
		for _, reply := range []string{okReply, "HTTP/1.1 403 No\r\nContent-Length: 2\r\n\r\nok"} {
			req, src := newRequest("GET"), whole(reply)
			c.edit(req)
			in := readerFor(t, req, c.opts, src, headLimit)
			if got := receive(in, src); got.body != "ok" || in.Verdict(true) != c.want {
				t.Errorf("%s, %s: got %q and %q, want %q", c.name, got.resp.Status, got.body, in.Verdict(true), c.want)
			}
		}
	}
}

func TestReuseNeedsBothMessagesToHaveEnded(t *testing.T) {
	in := atBody(t, whole(okReply))
	if got := in.Verdict(true); got != h1.ResponseUnfinished {
		t.Errorf("before the body: %q", got)
	}
	in.Take()
	if got := in.Verdict(false); got != h1.RequestUnfinished {
		t.Errorf("with the request unsent: %q", got)
	}
	if got := in.Verdict(true); got != "" {
		t.Errorf("after both: %q", got)
	}
}

func TestEOFAlongWithTheLastBytesForbidsReuse(t *testing.T) {
	in := atBody(t, iotest.DataErrReader(whole(okReply)))
	if body, err := io.ReadAll(in); string(body) != "ok" || err != nil || in.Verdict(true) != h1.PeerClosed {
		t.Errorf("got %q, %v, verdict %q", body, err, in.Verdict(true))
	}
}

func TestKeepAliveIsTheFirstTimeoutThatMakesSense(t *testing.T) {
	for value, want := range map[string]time.Duration{
		"timeout=5":                        5 * time.Second,
		`max=100, TIMEOUT = "7"`:           7 * time.Second,
		"max=1\r\nKeep-Alive: timeout=9":   9 * time.Second,
		"timeout=x, timeout=3, timeout=60": 3 * time.Second,
		"timeout=-1":                       0,
		"timeout=1.5":                      0,
		"timeout=99999999999":              0,
		"timeout":                          0,
		"300":                              0,
	} {
		in := atBody(t, whole("HTTP/1.1 204 \r\nKeep-Alive: "+value+"\r\n\r\n"))
		if in.KeepAlive() != want || in.Verdict(true) != "" {
			t.Errorf("%q: got %v with verdict %q, want %v", value, in.KeepAlive(), in.Verdict(true), want)
		}
	}
}
