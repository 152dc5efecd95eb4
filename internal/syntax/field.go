// Package syntax checks and converts header fields and host names.
package syntax

import (
	"encoding/binary"
	"math/bits"
	"net/textproto"

	"golang.org/x/net/http/httpguts"
)

// Every byte of every header passes through this file, so ValueSize and Capitalize
// work on eight bytes at a time, as one word. A test on a word gives its result for
// each byte in that byte's high bit.
const (
	wordSize = 8
	eachByte = 0x0101010101010101
	highBits = 0x80 * eachByte
)

// atLeast sets the high bit of each byte of word that is c or above. All bytes must
// be ASCII, or a carry makes the result wrong for the bytes that follow.
func atLeast(word uint64, c byte) uint64 { return word + (0x80-uint64(c))*eachByte }

// between sets only the high bit of each byte of word that is in the range first to last.
func between(word uint64, first, last byte) uint64 {
	return atLeast(word, first) &^ atLeast(word, last+1) & highBits
}

var isToken = func() (table [256]bool) {
	for c := range table {
		table[c] = httpguts.IsTokenRune(rune(c))
	}
	return table
}()

// TokenSize returns how many bytes at the start of data may be in a field name.
func TokenSize(data []byte) int {
	for i, c := range data {
		if !isToken[c] {
			return i
		}
	}
	return len(data)
}

// ValueSize returns how many bytes at the start of data may be in a field value:
// those before the first control character other than tab, which is usually a CR.
func ValueSize(data []byte) (size int) {
	for ; size <= len(data)-wordSize; size += wordSize {
		word := binary.LittleEndian.Uint64(data[size : size+wordSize])
		allowed := between(word&^highBits, ' ', '~') | word
		if others := highBits &^ allowed; others != 0 {
			size += bits.TrailingZeros64(others) / 8
			break
		}
	}
	for size < len(data) && (data[size] >= ' ' && data[size] != 0x7f || data[size] == '\t') {
		size++
	}
	return size
}

// Capitalize rewrites the token in data[:size] as a canonical Header key: a letter is
// upper case if it comes first or follows a dash, and otherwise lower case.
func Capitalize(data []byte, size int) {
	if len(data) < size+wordSize-1 { // the last word might not fit
		copy(data, textproto.CanonicalMIMEHeaderKey(string(data[:size])))
		return
	}
	const caseBits = ('a' - 'A') * eachByte // two places below the high bits
	initials := uint64(0x80)
	for i := 0; i < size; i += wordSize {
		part := data[i : i+wordSize]
		word := binary.LittleEndian.Uint64(part)
		letters, dashes := between(word|caseBits, 'a', 'z'), between(word, '-', '-')
		if left := size - i; left < wordSize {
			letters &= 1<<(8*uint(left)) - 1
		}
		initials |= dashes << 8
		binary.LittleEndian.PutUint64(part, (word|letters>>2)&^(letters&initials>>2))
		initials = dashes >> 56
	}
}

// IsToken reports whether text may be a method or a field name.
func IsToken(text string) bool { return text != "" && TokenSize([]byte(text)) == len(text) }

// IsValue reports whether text may be a field value.
func IsValue(text string) bool { return ValueSize([]byte(text)) == len(text) }
