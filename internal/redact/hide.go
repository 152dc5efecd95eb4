package redact

import (
	"iter"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

const (
	placeholder = "REDACTED"
	// minMatch is the length from which a match cannot be a coincidence.
	minMatch = 8
	// ellipsis ends an excerpt that was cut short.
	ellipsis = "..."
	// maxPhrase bounds the work that a peer can cause.
	maxPhrase = 1024
)

// Phrase returns the start of a text that the peer wrote, without the secrets.
func (s Secrets) Phrase(text string) string {
	if len(text) > maxPhrase {
		text = text[:maxPhrase] + ellipsis
	}
	return s.hide(text, slices.Repeat([]bool{true}, len(text)))
}

// hide replaces long secrets anywhere in text, and short ones and pieces in the
// bytes that are marked as the peer's. Our own words may hold those by chance, and
// to blank them out would give them away.
func (s Secrets) hide(text string, fromPeer []bool) string {
	hidden := make([]bool, len(text))
	mark := func(at, n int) { copy(hidden[at:], slices.Repeat([]bool{true}, n)) }
	for _, secret := range s {
		for _, whole := range []string{secret, escaped(secret)} {
			for at := range occurrences(text, whole) {
				if len(whole) >= minMatch || fromPeer[at] && !insideWord(text, at, at+len(whole)) {
					mark(at, len(whole))
				}
			}
		}
		for _, p := range piecesOf(secret) {
			for at := range occurrences(text, p.before+p.text+p.after) {
				at += len(p.before)
				if fromPeer[at] {
					mark(at, len(p.text))
				}
			}
		}
	}
	var out strings.Builder
	for i := range len(text) {
		if !hidden[i] {
			out.WriteByte(text[i])
		} else if i == 0 || !hidden[i-1] {
			out.WriteString(placeholder)
		}
	}
	return out.String()
}

// piece is a part of a secret, and what must surround it to count as one.
type piece struct{ before, text, after string }

// piecesOf lists what may be left of a secret once a parser has split or cut it.
func piecesOf(secret string) (pieces []piece) {
	for _, whole := range []string{secret, escaped(secret)} {
		for end := 1; end <= len(whole); end++ {
			if end < minMatch {
				pieces = append(pieces, piece{text: whole[:end], after: ellipsis})
			} else {
				pieces = append(pieces, piece{text: whole[end-minMatch : end]})
			}
		}
	}
	// A cut inside a rune changes how its first bytes are escaped.
	for end := 1; end < min(len(secret), minMatch+utf8.UTFMax); end++ {
		pieces = append(pieces, piece{text: escaped(secret[:end]), after: ellipsis})
	}
	for word := range strings.FieldsSeq(secret) {
		pieces = append(pieces, piece{`"`, escaped(word), `"`})
	}
	return pieces
}

// escaped is text as %q shows it, without the quotation marks.
func escaped(text string) string {
	quoted := strconv.Quote(text)
	return quoted[1 : len(quoted)-1]
}

// withinQuotes marks the bytes of an error's text that %q put there.
func withinQuotes(text string) []bool {
	marks := make([]bool, len(text))
	var inside, afterBackslash bool
	for i := range len(text) {
		if text[i] == '"' && !afterBackslash {
			inside = !inside
		}
		marks[i], afterBackslash = inside, text[i] == '\\' && !afterBackslash
	}
	return marks
}

// insideWord reports whether text[from:to] is part of a longer word, as the
// password "p" is of "unexpected". The letter of an escape such as \t is no word.
func insideWord(text string, from, to int) bool {
	letter := func(i int) bool { return 0 <= i && i < len(text) && 'a' <= text[i]|0x20 && text[i]|0x20 <= 'z' }
	afterEscape := from >= 2 && text[from-2] == '\\'
	return letter(from) && letter(from-1) && !afterEscape || letter(to-1) && letter(to)
}

func occurrences(text, part string) iter.Seq[int] {
	return func(yield func(int) bool) {
		for from := 0; ; from++ {
			i := strings.Index(text[from:], part)
			from += i
			if i < 0 || !yield(from) {
				return
			}
		}
	}
}
