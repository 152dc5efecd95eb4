package body

import (
	"bufio"
	"compress/gzip"
	"io"
	"net/http"
	"strings"
	"sync"

	"github.com/silkpool/silkpool/drain"
)

// gunzip is the state of a body that is decoded. It starts at the first Read.
type gunzip struct {
	decoder *decoder // set while it runs
	err     error    // sticks
}

// decoder is recycled, being some 40 KiB of tables and window.
type decoder struct {
	gzip.Reader
	wire *bufio.Reader
}

var decoders = sync.Pool{New: func() any { return &decoder{wire: bufio.NewReader(nil)} }}

// gunzipIf returns nil unless resp is in the gzip that the Transport asked
// for. Then it makes resp describe the decoded body.
func gunzipIf(offered bool, resp *http.Response) *gunzip {
	codings := resp.Header["Content-Encoding"]
	if !offered || len(codings) == 0 || !strings.EqualFold(codings[0], "gzip") {
		return nil
	}
	delete(resp.Header, "Content-Encoding")
	delete(resp.Header, "Content-Length")
	resp.ContentLength, resp.Uncompressed = -1, true
	return new(gunzip)
}

// wireBody is a body as its decoder sees it.
type wireBody Body

func (w *wireBody) Read(p []byte) (int, error) { return (*Body)(w).readWire(p) }

func (b *Body) readDecoded(p []byte) (n int, err error) {
	g := b.gunzip
	if g.err != nil {
		return 0, g.err
	}
	if g.decoder == nil {
		g.decoder = decoders.Get().(*decoder)
		g.decoder.wire.Reset((*wireBody)(b))
		err = g.decoder.Reset(g.decoder.wire)
	}
	if err == nil {
		n, err = g.decoder.Read(p)
	}
	if b.draining.overflows(n) {
		err = drain.ErrCapReached
	}
	if err != nil {
		b.endDecoding(err)
	}
	return n, err
}

func (b *Body) endDecoding(err error) {
	b.gunzip.release(err)
	if err == io.EOF {
		b.complete()
	} else {
		b.fail(reasonDecoder, err)
	}
}

func (g *gunzip) running() bool { return g != nil && g.decoder != nil }

// release recycles the decoder, if it runs. Later reads give err.
func (g *gunzip) release(err error) {
	if !g.running() {
		return
	}
	g.decoder.wire.Reset(nil)
	g.decoder.Header = gzip.Header{}
	decoders.Put(g.decoder)
	g.decoder, g.err = nil, err
}
