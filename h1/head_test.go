package h1_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"slices"
	"strings"
	"testing"

	"github.com/silkpool/silkpool/h1"
	"github.com/silkpool/silkpool/internal/test/fakeio"
)

var errWire = errors.New("the wire broke")

func TestHeadLimitIsExactAndCoversInformationalHeads(t *testing.T) {
	const heads = "HTTP/1.1 103 Hints\r\n\r\n" + okLine + "Content-Length: 2\r\n\r\n"
	size := int64(len(heads))
	for limit, fits := range map[int64]bool{size: true, size - 1: false, 0: false, -1: false} {
		eachSplit(t, heads+"ok", func(t *testing.T, src *source) {
			got := receive(readerFor(t, newRequest("GET"), h1.Options{}, src, limit), src)
			if fits && got.body != "ok" || !fits && !strings.Contains(errorText(got.headErr), "headers exceeded") {
				t.Errorf("limit %d: got %q, %v", limit, got.body, got.headErr)
			}
		})
	}
}

func TestAHeadMayOutgrowTheBuffer(t *testing.T) {
	wire := okLine + "Long: " + strings.Repeat("v", 70_000) + "\r\n"
	for i := range 3000 {
		wire += fmt.Sprintf("N%d: %d\r\n", i%1000, i)
	}
	wire += "Content-Length: 2\r\n\r\nok"
	eachSplit(t, wire, func(t *testing.T, src *source) {
		requireSame(t, receive(newReader(t, "GET", src), src), receiveByNetHTTP("GET", wire))
	})
}

func TestReadErrorsComeBackUnchangedAndBeganTellsWhen(t *testing.T) {
	for _, c := range []struct {
		text string
		end  error
	}{{"", io.EOF}, {"", errWire}, {"H", errWire}, {okLine, errWire}, {"HTTP/1.1 100 Go\r\n\r\n", errWire}} {
		src := whole(c.text)
		src.end = c.end
		in := newReader(t, "GET", src)
		if err := in.ReadHead(new(http.Response), nil); err != c.end || in.Began() != (c.text != "") {
			t.Errorf("%q then %v: got %v, began %v", c.text, c.end, err, in.Began())
		}
	}
}

func TestASourceThatGivesNothingIsBroken(t *testing.T) {
	in := newReader(t, "GET", fakeio.ReaderFunc(func([]byte) (int, error) { return 0, nil }))
	if err := in.ReadHead(new(http.Response), nil); err != io.ErrNoProgress {
		t.Errorf("got %v", err)
	}
}

func TestAHeaderSharesNothingThatCanChange(t *testing.T) {
	out, _ := encoded(t, newRequest("GET"), h1.Options{})
	var in h1.Reader
	var first http.Response
	in.Reset(whole(okLine+"A: 1\r\nB: 2\r\n\r\n"), out, headLimit)
	if err := in.ReadHead(&first, make([]string, 8)); err != nil {
		t.Fatal(err)
	}
	first.Header.Add("A", "added")
	in.Reset(whole(strings.Repeat("?", 100)), out, headLimit)
	defer in.Release()
	in.ReadHead(new(http.Response), nil)
	if got := fmt.Sprint(first.Status, first.Header); got != "200 OKmap[A:[1 added] B:[2]]" {
		t.Errorf("got %s", got)
	}
}

func TestHooksHearOfEachInformationalHeadAndRenewTheLimit(t *testing.T) {
	var events []string
	trace := &httptrace.ClientTrace{
		GotFirstResponseByte: func() { events = append(events, "first byte") },
		Got100Continue:       func() { events = append(events, "continue") },
		Got1xxResponse: func(code int, h textproto.MIMEHeader) error {
			events = append(events, fmt.Sprint(code, h))
			return nil
		},
	}
	const goOn = "HTTP/1.1 100 Continue\r\n\r\n"
	src := whole("HTTP/1.1 103 Hints\r\nLink: a\r\n\r\n" + goOn + goOn + okReply)
	got := receive(readerFor(t, expecting(strings.NewReader("data")), h1.Options{Trace: trace}, src, 40), src)
	want := []string{"first byte", "103 map[Link:[a]]", "continue", "100 map[]", "100 map[]"}
	if got.body != "ok" || len(got.resp.Header) != 1 || !slices.Equal(events, want) {
		t.Errorf("got %+v after %q", got, events)
	}
}

func TestAHookCanEndARunOfInformationalHeads(t *testing.T) {
	enough := errors.New("enough")
	trace := &httptrace.ClientTrace{Got1xxResponse: func(int, textproto.MIMEHeader) error { return enough }}
	in := readerFor(t, newRequest("GET"), h1.Options{Trace: trace}, &endless{text: "HTTP/1.1 102 \r\n\r\n"}, headLimit)
	if err := in.ReadHead(new(http.Response), nil); err != enough {
		t.Errorf("got %v", err)
	}
}
