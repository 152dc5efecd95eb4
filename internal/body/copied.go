package body

import (
	"github.com/silkpool/silkpool/h1"
	"github.com/silkpool/silkpool/internal/scratch"
)

// maxText is the most payload that is kept as a string. It matches what h1 copies
// along with the head, so that such a body costs no allocation.
const maxText = 1 << 10

// copied is what is left to read of a body that was copied out. A larger one lies
// in a recycled buffer, which cannot escape: callers only get copies of its bytes.
type copied struct {
	text     string
	buf      *scratch.Buffer
	from, to int32
}

// take reads a body that is Whole, and returns its size.
func (c *copied) take(in *h1.Reader) int {
	if size := len(in.Buffered()); size <= maxText || size >= scratch.Size {
		c.text = in.Take()
		return len(c.text)
	}
	c.buf = scratch.Get()
	n, _ := in.Read(c.buf[:]) // with room to spare, one Read reaches the end
	c.to = int32(n)
	return n
}

func (c *copied) read(p []byte) (n int) {
	if c.buf == nil {
		n = copy(p, c.text)
		c.text = c.text[n:]
		return n
	}
	n = copy(p, c.buf[c.from:c.to])
	c.from += int32(n)
	if c.from == c.to {
		c.release()
	}
	return n
}

func (c *copied) ended() bool { return c.buf == nil && c.text == "" }

func (c *copied) release() {
	if c.buf != nil {
		scratch.Put(c.buf)
		c.buf = nil
	}
}
