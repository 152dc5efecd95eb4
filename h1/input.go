package h1

import (
	"io"

	"github.com/silkpool/silkpool/internal/scratch"
)

// maxEmptyReads is how often a source may return nothing before it counts as broken.
const maxEmptyReads = 100

// input is a read buffer that parsers look into directly.
type input struct {
	src      io.Reader
	pooled   *scratch.Buffer
	buf      []byte // pooled's bytes, unless one line or a trailer section outgrew them
	from, to int    // the bytes not yet consumed
	consumed int64
	err      error // the source's first error; it is not read again after that
}

func (in *input) buffered() []byte { return in.buf[in.from:in.to] }

func (in *input) consume(n int) {
	in.from += n
	in.consumed += int64(n)
}

// fill adds at least one byte to the buffer, or sets err.
func (in *input) fill() {
	switch {
	case in.buf == nil:
		in.pooled = scratch.Get()
		in.buf = in.pooled[:]
	case in.from > 0:
		in.from, in.to = 0, copy(in.buf, in.buffered())
	case in.to == len(in.buf):
		in.buf = append(in.buf[:in.to:in.to], make([]byte, in.to)...)
	}
	in.to += in.read(in.buf[in.to:])
}

func (in *input) read(p []byte) (n int) {
	for tries := 0; n == 0 && in.err == nil; tries++ {
		if tries == maxEmptyReads {
			in.err = io.ErrNoProgress
			break
		}
		n, in.err = in.src.Read(p)
	}
	return n
}

// cut is the error for a message that needs more than the source gave.
func (in *input) cut() error {
	if in.err == io.EOF {
		return io.ErrUnexpectedEOF
	}
	return in.err
}

func (in *input) release() {
	if in.pooled != nil {
		scratch.Put(in.pooled)
	}
	in.pooled, in.buf, in.from, in.to = nil, nil, 0, 0
}
