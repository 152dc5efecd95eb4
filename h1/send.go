package h1

import (
	"bufio"
	"errors"
	"io"
	"net/http/httptrace"
	"os"
	"strconv"
	"sync"
	"time"

	"github.com/silkpool/silkpool/internal/httperr"
)

const (
	copySize      = 32 << 10
	chunkOverhead = 20 // 16 hex digits and two line ends
)

var errBodyShut = errors.New("http: request body closed before its end was sent")

// copier is the buffers of one upload.
type copier struct {
	in  [copySize]byte
	out *bufio.Writer
}

var copiers = sync.Pool{New: func() any {
	return &copier{out: bufio.NewWriterSize(nil, copySize+chunkOverhead)}
}}

// copy uses the WriteTo of a body in memory, and of no other. A type that embeds
// a reader inherits a WriteTo which bypasses the type's own Read.
func (c *copier) copy(w io.Writer, body io.Reader) (int64, error) {
	if _, known := inMemory(body); !known {
		body = struct{ io.Reader }{body}
	}
	return io.CopyBuffer(w, body, c.in[:])
}

// Send writes what Encode returned and then the rest of the request, if any,
// and closes the body. A file of known length goes through w's ReadFrom, if it
// has one. An error of w or of the body's Read comes back unchanged. After an
// error the server sees a broken request, unless it already has all the bytes
// of a declared length.
func (r *Request) Send(w io.Writer, encoded []byte) error {
	if !r.Streams() {
		r.finishing.Store(true)
		_, err := w.Write(encoded)
		return err
	}
	r.finishing.Store(r.length == 0)
	if _, err := w.Write(encoded); err != nil {
		return r.giveUp(err)
	}
	if r.goAhead != nil && !r.awaitContinue() {
		return r.withholdBody()
	}
	c := copiers.Get().(*copier)
	c.out.Reset(w)
	defer func() {
		c.out.Reset(nil)
		copiers.Put(c)
	}()
	size, err := r.sendBody(w, c)
	if err != nil {
		return r.giveUp(err)
	}
	if err := r.endBody(c.out, size); err != nil {
		return httperr.Broken(r.giveUp(err))
	}
	r.finishing.Store(true)
	r.traceWrote(nil)
	return c.out.Flush()
}

// Finishing reports whether the last write of the request has begun. The
// response may then overtake Send's return without being early.
func (r *Request) Finishing() bool { return r.finishing.Load() }

func (r *Request) giveUp(err error) error {
	r.CloseBody()
	r.traceWrote(err)
	return err
}

// withholdBody ends a request that was told not to continue. That is no failure
// if the response said so, since such a response also forbids reuse.
func (r *Request) withholdBody() error {
	wasOpen, _ := r.closeOnce()
	r.traceWrote(nil)
	if !wasOpen {
		return errBodyShut
	}
	return nil
}

func (r *Request) traceWrote(err error) {
	if t := r.opts.Trace; t != nil && t.WroteRequest != nil {
		t.WroteRequest(httptrace.WroteRequestInfo{Err: err})
	}
}

func (r *Request) awaitContinue() bool {
	if t := r.opts.Trace; t != nil && t.Wait100Continue != nil {
		t.Wait100Continue()
	}
	timer := time.NewTimer(r.opts.ContinueTimeout)
	defer timer.Stop()
	select {
	case proceed := <-r.goAhead:
		return proceed
	case <-timer.C:
		return true
	}
}

// answer tells a request that expects 100 Continue whether to send its body.
// The first answer counts.
func (r *Request) answer(proceed bool) {
	select {
	case r.goAhead <- proceed:
	default:
	}
}

func (r *Request) sendBody(w io.Writer, c *copier) (size int64, err error) {
	switch {
	case r.body == nil:
		return 0, nil
	case r.chunked:
		return c.copy(chunkWriter{c.out}, r.body)
	case r.length < 0:
		return c.copy(struct{ io.Writer }{w}, r.body)
	}
	return r.sendSized(w, c)
}

// endBody closes a body that gave size bytes, and leaves the end of a chunked
// one in out, unflushed.
func (r *Request) endBody(out *bufio.Writer, size int64) error {
	switch wasOpen, err := r.closeOnce(); {
	case !wasOpen:
		// Its EOF may be the effect of that Close, not the end of the data.
		return errBodyShut
	case err != nil:
		return err
	case r.length >= 0 && size != r.length:
		return httperr.LengthMismatch(r.length, size)
	case r.chunked:
		if err := checkTrailer(r.req.Trailer, false); err != nil {
			return err
		}
		out.WriteString("0\r\n")
		r.req.Trailer.Write(out)
		out.WriteString("\r\n") // an error sticks until Flush
	}
	return nil
}

// sendSized sends the declared length and no more, but reads the body to its
// EOF, which checksum wrappers need to see. It returns the body's true size.
func (r *Request) sendSized(w io.Writer, c *copier) (size int64, err error) {
	file, isFile := r.body.(*os.File)
	direct, canSendFile := w.(io.ReaderFrom)
	if isFile && canSendFile {
		r.finishing.Store(true)
		if size, err = direct.ReadFrom(io.LimitReader(file, r.length)); err != nil {
			return size, err
		}
		r.finishing.Store(size == r.length)
	}
	rest, err := c.copy(&sizedWriter{w, r, r.length - size}, r.body)
	return size + rest, err
}

// sizedWriter passes on the bytes that are left to send, and swallows any more.
type sizedWriter struct {
	w    io.Writer
	req  *Request
	left int64
}

func (s *sizedWriter) Write(p []byte) (int, error) {
	part := p[:min(int64(len(p)), s.left)]
	if len(part) == 0 {
		if s.req.bodyShut.Load() {
			return 0, errBodyShut // or an endless body would be counted for ever
		}
		return len(p), nil
	}
	if s.left -= int64(len(part)); s.left == 0 {
		s.req.finishing.Store(true)
	}
	if n, err := s.w.Write(part); err != nil {
		return n, err
	}
	return len(p), nil
}

// WriteString spares io.WriteString a copy of the whole of a large strings.Reader.
func (s *sizedWriter) WriteString(text string) (n int, err error) {
	c := copiers.Get().(*copier)
	defer copiers.Put(c)
	for n < len(text) && err == nil {
		var wrote int
		wrote, err = s.Write(c.in[:copy(c.in[:], text[n:])])
		n += wrote
	}
	return n, err
}

// chunkWriter sends each Write at once, as one chunk.
type chunkWriter struct{ out *bufio.Writer }

func (c chunkWriter) Write(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil // an empty chunk would end the body
	}
	c.begin(len(p))
	c.out.Write(p)
	return c.end(len(p))
}

func (c chunkWriter) WriteString(text string) (int, error) {
	if text == "" {
		return 0, nil
	}
	c.begin(len(text))
	c.out.WriteString(text)
	return c.end(len(text))
}

func (c chunkWriter) begin(size int) {
	c.out.Write(append(strconv.AppendInt(c.out.AvailableBuffer(), int64(size), 16), "\r\n"...))
}

// end reports the first error of the chunk, which bufio keeps.
func (c chunkWriter) end(size int) (int, error) {
	c.out.WriteString("\r\n")
	if err := c.out.Flush(); err != nil {
		return 0, err
	}
	return size, nil
}
