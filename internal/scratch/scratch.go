// Package scratch recycles I/O buffers. A buffer is held only while an exchange
// needs it, so an idle connection has none.
package scratch

import "sync"

// Size holds a full TLS record, and most API replies whole.
const Size = 16 << 10

// Buffer is one recyclable buffer. Its contents are arbitrary.
type Buffer [Size]byte

var buffers = sync.Pool{New: func() any { return new(Buffer) }}

// Get returns a buffer that nothing else refers to.
func Get() *Buffer { return buffers.Get().(*Buffer) }

// Put takes a buffer back. In doubt, drop the buffer instead.
func Put(b *Buffer) { buffers.Put(b) }
