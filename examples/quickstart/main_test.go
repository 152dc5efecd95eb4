package main

import (
	"regexp"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/silkpool/silkpool/internal/test/wiretest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// wantOutput checks the whole output, for responses that are described as reply.
func wantOutput(t *testing.T, args []string, reply string) {
	t.Helper()
	var out strings.Builder
	if err := run(&out, args); err != nil {
		t.Fatal(err)
	}
	want := strings.ReplaceAll(`^Three requests, one after another:
  REPLY, new connection
  REPLY, reused connection
  REPLY, reused connection
Two at once, with MaxPerOrigin 1:
  refused at once: silkpool: pool full for .*: Config.MaxPerOrigin is 1, with 0 opening and 1 leased.*
  REPLY, reused connection
Counts: {Opening:0 Leased:0 Idle:1 Total:1 Closed:false}
Totals: 1 opened, 3 reused, 1 refused
$`, "REPLY", reply)
	if !regexp.MustCompile(want).MatchString(out.String()) {
		t.Errorf("got\n%s\nwant\n%s", &out, want)
	}
}

func TestWithoutAURLItUsesItsOwnServer(t *testing.T) { wantOutput(t, nil, "200 OK, 6 bytes") }

func TestTheRefusalShowsWhateverTheURLAnswers(t *testing.T) {
	for described, reply := range map[string]string{
		"200 OK, 2 bytes":         wiretest.OK,
		"200 OK, 99999 bytes":     "HTTP/1.1 200 OK\r\nContent-Length: 99999\r\n\r\n" + strings.Repeat("x", 99999),
		"204 No Content, 0 bytes": "HTTP/1.1 204 No Content\r\n\r\n",
		"302 Found, 0 bytes":      "HTTP/1.1 302 Found\r\nLocation: /\r\nContent-Length: 0\r\n\r\n",
	} {
		wantOutput(t, []string{wiretest.Serve(t, wiretest.Reply(reply)).URL}, described)
	}
}

func TestAServerThatKeepsNoConnectionStillShowsTheRefusal(t *testing.T) {
	server := wiretest.Serve(t, wiretest.Reply("HTTP/1.0 200 OK\r\nContent-Length: 0\r\n\r\n"))
	var out strings.Builder
	if err := run(&out, []string{server.URL}); err != nil || !strings.Contains(out.String(), "4 opened, 0 reused, 1 refused") {
		t.Errorf("got %v after\n%s", err, &out)
	}
}

func TestBadArgumentsAndBadServersAreErrors(t *testing.T) {
	truncating := wiretest.Serve(t, func(c *wiretest.Conn) {
		c.Request()
		c.Send(wiretest.OK[:len(wiretest.OK)-1])
	})
	for want, args := range map[string][]string{
		"want one URL":                {"a", "b"},
		"unsupported protocol scheme": {"no-scheme"},
		"invalid URL escape":          {"%zz"},
		"unexpected EOF":              {truncating.URL},
	} {
		if err := run(new(strings.Builder), args); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %s", args, err, want)
		}
	}
}
