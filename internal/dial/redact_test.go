package dial

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/silkpool/silkpool/internal/test/wiretest"
)

func TestRedact(t *testing.T) {
	const password = "Zq\"é\\ Wxyzzy-12345"
	token := base64.StdEncoding.EncodeToString([]byte("ann:" + password))
	r := NewRouter(Options{Proxy: http.ProxyURL(&url.URL{Scheme: "http", Host: "proxy.test", User: url.UserPassword("ann", password)})})
	req := requestFor(t, "http://origin.test")
	req.Header["proxy-authorization"] = []string{"Bearer first-own", "second-own"}
	to, _ := r.Route(req)

	check := func(cause error, want string) {
		t.Helper()
		got := to.Redact(fmt.Errorf("broken: %w", cause))
		if got.Error() != "broken: "+want || errors.Unwrap(got) != nil || !errors.Is(got, cause) || strings.Contains(fmt.Sprintf("%#v", got), "Zq") {
			t.Errorf("%v became %#v", cause, got)
		}
	}
	for _, secret := range []string{password, token, "first-own", "second-own"} {
		check(fmt.Errorf("saw %s", secret), "saw REDACTED")
		check(fmt.Errorf("saw %q", "x "+secret), `saw "x REDACTED"`)
		for n := 1; n < len(secret); n++ {
			check(fmt.Errorf("saw %q", "x "+secret[:n]+"..."), `saw "x REDACTED..."`)
		}
	}
	check(fmt.Errorf("code %q", strings.Fields(password)[0]), `code "REDACTED"`)
	for _, err := range []error{nil, io.EOF, errors.New(`malformed HTTP response "ann"`)} {
		if got := to.Redact(err); got != err {
			t.Errorf("%v became %v", err, got)
		}
	}
}

func TestShortPasswordLeavesOtherWordsAlone(t *testing.T) {
	to := route(t, NewRouter(Options{Proxy: http.ProxyURL(parseURL(t, "http://u:p@proxy.test"))}), "http://origin.test")
	if got := to.Redact(io.ErrUnexpectedEOF); got != io.ErrUnexpectedEOF {
		t.Errorf("got %v", got)
	}
	if got := to.Redact(fmt.Errorf("saw %q", "u:p\tp")); got.Error() != `saw "u:REDACTED\tREDACTED"` {
		t.Errorf("got %v", got)
	}
}

func TestTunnelErrorsHideAnEchoedCredential(t *testing.T) {
	const password = "Zq-correct-horse"
	token := base64.StdEncoding.EncodeToString([]byte("ann:" + password))
	for _, secret := range []string{password, token} {
		for _, reply := range []string{
			"%s", "HTTP/1.1 %s", "%s 200 OK", "HTTP/1.1 407 not %s", strings.Repeat("-", 250) + "%s",
			"HTTP/1.1 407 " + strings.Repeat("-", 195) + "%s",
			"HTTP/1.1 407 No\r\n%s", "HTTP/1.1 407 No\r\nContent-Length: %s", "HTTP/1.1 407 No\r\nTransfer-Encoding: %s",
			"HTTP/1.1 407 No\r\nContent-Length: 1\r\nContent-Length: %s",
		} {
			proxy := wiretest.Serve(t, wiretest.Reply(fmt.Sprintf(reply, secret)+"\r\n\r\n"))
			inURL := Options{Proxy: http.ProxyURL(parseURL(t, "http://ann:"+password+"@"+proxy.Addr))}
			inHeader := Options{Proxy: http.ProxyURL(parseURL(t, proxy.URL))}
			inHeader.Connect.Header = http.Header{"proxy-authorization": {"Basic " + token}}
			for _, r := range []*Router{NewRouter(inURL), NewRouter(inHeader)} {
				_, err := connect(t.Context(), r, route(t, r, "https://origin.test"))
				if shown := fmt.Sprintf("%v %#v", err, err); strings.Contains(shown, secret[:2]) || !strings.Contains(shown, "REDAC") {
					t.Errorf("%q: %s", reply, shown)
				}
			}
		}
	}
}

func TestRedactedErrorIsANetErrorIfTheOriginalIs(t *testing.T) {
	to := route(t, NewRouter(Options{Proxy: http.ProxyURL(parseURL(t, "http://u:long-secret@proxy.test"))}), "http://origin.test")
	for _, cause := range []*net.DNSError{{Err: "long-secret", IsTimeout: true}, {Err: "long-secret", IsTemporary: true}, {Err: "long-secret"}} {
		got, ok := to.Redact(cause).(net.Error)
		//lint:ignore SA1019 it is the subject
		if !ok || got.Timeout() != cause.Timeout() || got.Temporary() != cause.Temporary() || strings.Contains(got.Error(), "secret") {
			t.Errorf("%#v became %#v", cause, got)
		}
	}
	if got, ok := to.Redact(errors.New("long-secret")).(net.Error); ok {
		t.Errorf("a plain error became %#v", got)
	}
}
