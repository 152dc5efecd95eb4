package h1

import (
	"io"

	"github.com/silkpool/silkpool/internal/scratch"
)

// maxEmptyReads is how often a source may return nothing before it counts as broken.
const maxEmptyReads = 100

// shortReadSize is the size below which a read suggests that no more is waiting.
const shortReadSize = 1 << 10

// input is a read buffer that parsers look into directly.
type input struct {
	src       io.Reader
	buf       []byte // from scratch, unless one line or a trailer section outgrew scratch.Size
	from, to  int    // the bytes not yet consumed
	consumed  int64
	shortRead bool  // the last read brought less than shortReadSize, and did not fill a small buffer
	err       error // the source's first error; it is not read again after that
}

func (in *input) buffered() []byte { return in.buf[in.from:in.to] }

func (in *input) consume(n int) {
	in.from += n
	in.consumed += int64(n)
}

// fill adds at least one byte to the buffer, or sets err. The buffer gets the given
// size, unless the bytes not yet consumed need more.
func (in *input) fill(size int) {
	switch held := len(in.buffered()); {
	case held < size && len(in.buf) != size:
		in.moveTo(scratch.GetSlice(size))
	case held == len(in.buf):
		in.moveTo(make([]byte, 2*held))
	case in.from > 0:
		in.from, in.to = 0, copy(in.buf, in.buffered())
	}
	// A grown buffer reads no more at once than a usual one, so that what follows the
	// long line fits a usual one again.
	in.to += in.read(in.buf[in.to:min(in.to+size, len(in.buf))])
	if len(in.buf) == scratch.SmallSize && in.to == len(in.buf) {
		in.shortRead = false
	}
}

// moveTo replaces the buffer with buf, which must hold the bytes not yet consumed.
func (in *input) moveTo(buf []byte) {
	held := copy(buf, in.buffered())
	scratch.PutSlice(in.buf)
	in.buf, in.from, in.to = buf, 0, held
}

func (in *input) read(p []byte) (n int) {
	for tries := 0; n == 0 && in.err == nil; tries++ {
		if tries == maxEmptyReads {
			in.err = io.ErrNoProgress
			break
		}
		n, in.err = in.src.Read(p)
	}
	in.shortRead = n < shortReadSize
	return n
}

// truncatedError is the error for a message that needs more than the source gave.
func (in *input) truncatedError() error {
	if in.err == io.EOF {
		return io.ErrUnexpectedEOF
	}
	return in.err
}

func (in *input) release() {
	scratch.PutSlice(in.buf)
	in.buf, in.from, in.to = nil, 0, 0
}
