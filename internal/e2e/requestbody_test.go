package e2e

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/silkpool/silkpool"
	"github.com/silkpool/silkpool/internal/wiretest"
)

// These inherit a WriteTo that knows nothing of their Read.
type (
	shoutingString struct{ *strings.Reader }
	shoutingBuffer struct{ *bytes.Buffer }
	shoutingFile   struct{ *os.File }
)

func (s shoutingString) Read(p []byte) (int, error) { return shout(s.Reader, p) }
func (s shoutingBuffer) Read(p []byte) (int, error) { return shout(s.Buffer, p) }
func (s shoutingFile) Read(p []byte) (int, error)   { return shout(s.File, p) }

func shout(r io.Reader, p []byte) (int, error) {
	n, err := r.Read(p)
	return copy(p, bytes.ToUpper(p[:n])), err
}

func TestBodyThatEmbedsAReaderIsReadThroughItsOwnRead(t *testing.T) {
	path := filepath.Join(t.TempDir(), "upload")
	if err := os.WriteFile(path, []byte("hello"), 0o600); err != nil {
		t.Fatal(err)
	}
	server := wiretest.Serve(t, func(c *wiretest.Conn) {
		got := make([]byte, 5)
		if req := c.Head(); req.Method == "CONNECT" && req.ContentLength == 0 {
			io.ReadFull(c.R, got)
		} else {
			got, _ = io.ReadAll(req.Body)
		}
		c.Send("HTTP/1.1 400 Echo\r\nConnection: close\r\n\r\n" + string(got))
	})
	tr := newTransport(t, silkpool.Config{})
	for _, framing := range []struct {
		method string
		length int64
	}{{"PUT", 5}, {"PUT", -1}, {"GET", -1}, {"CONNECT", -1}} {
		file, err := os.Open(path)
		if err != nil {
			t.Fatal(err)
		}
		for _, body := range []io.Reader{shoutingString{strings.NewReader("hello")}, shoutingBuffer{bytes.NewBufferString("hello")}, shoutingFile{file}} {
			req := newRequest(t, t.Context(), framing.method, server.URL, body)
			req.ContentLength = framing.length
			if got, err := send(tr, req); got != "HELLO" || err != nil {
				t.Errorf("%+v of a %T arrived as %q, %v", framing, body, got, err)
			}
		}
	}
}
