package h1

import (
	"bytes"
	"fmt"
	"net/http"
	"net/textproto"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// notable is a set of the fields that the engine acts on. Noting them while
// parsing saves a map lookup for each one that is absent.
type notable uint8

const (
	hasLength notable = 1 << iota
	hasCoding
	hasConnection
	hasTrailer
	hasPragma
	hasKeepAlive
	hasOddSyntax // another parser could frame this message differently
)

func noteName(name string) notable {
	switch name {
	case "Content-Length":
		return hasLength
	case "Transfer-Encoding":
		return hasCoding
	case "Connection":
		return hasConnection
	case "Trailer":
		return hasTrailer
	case "Pragma":
		return hasPragma
	case "Keep-Alive":
		return hasKeepAlive
	}
	return 0
}

// fieldParser builds a Header from the lines of a head or a trailer section.
// Names and values are slices of those lines.
type fieldParser struct {
	header http.Header
	room   []string // backs the value slices
	notes  notable
	seen   uint64 // a filter over the names so far, to skip most lookups for repeats
	last   string // the name that a folded line continues
	folded []byte // its value, while lines are being added
}

// parseAll parses the given number of lines from the start of text.
func (p *fieldParser) parseAll(text string, lines int) error {
	if p.header == nil {
		p.header = make(http.Header, lines)
	}
	if len(p.room) < lines {
		p.room = make([]string, lines)
	}
	for ; lines > 0 && text != ""; lines-- {
		var line string
		line, text = cutLine(text)
		if err := p.parse(line); err != nil {
			return err
		}
	}
	return nil
}

func (p *fieldParser) parse(line string) error {
	if line[0] == ' ' || line[0] == '\t' {
		return p.parseFolded(line)
	}
	p.finish()
	colon := strings.IndexByte(line, ':')
	if colon < 0 {
		return malformedField("malformed MIME header: missing colon", line)
	}
	name, ok := p.canonical(line[:colon])
	value := trimSpace(line[colon+1:])
	if !ok || !isFieldValue(value) {
		return malformedField("malformed MIME header line", trimSpace(line))
	}
	p.add(name, value)
	return nil
}

func (p *fieldParser) add(name, value string) {
	p.last = name
	p.notes |= noteName(name)
	bit := uint64(1) << ((uint(len(name))*7 + uint(name[0]) + uint(name[len(name)-1])*3) % 64)
	if p.seen&bit != 0 {
		if earlier, repeated := p.header[name]; repeated {
			p.header[name] = append(earlier, value)
			return
		}
	}
	p.seen |= bit
	p.room[0] = value
	// The capacity is capped so that a caller's append cannot reach the next field.
	p.header[name], p.room = p.room[:1:1], p.room[1:]
}

func (p *fieldParser) parseFolded(line string) error {
	if p.last == "" {
		return malformedField("malformed MIME header initial line", line)
	}
	if p.folded == nil {
		values := p.header[p.last]
		p.folded = append([]byte{}, values[len(values)-1]...)
	}
	p.folded = append(append(p.folded, ' '), trimSpace(line)...)
	if !isFieldValue(line) {
		return malformedField("malformed MIME header line", p.last+": "+string(p.folded))
	}
	if noteName(p.last)&(hasLength|hasCoding) != 0 {
		p.notes |= hasOddSyntax
	}
	return nil
}

// finish stores the value of a folded field once its last line has passed.
func (p *fieldParser) finish() {
	if p.folded != nil {
		values := p.header[p.last]
		values[len(values)-1], p.folded = string(bytes.TrimLeft(p.folded, " ")), nil
	}
}

// The classes of byte in a field name.
const (
	notToken uint8 = 1 << iota
	space
	lower
	upper
)

var nameClass = func() (class [256]uint8) {
	for c := range class {
		switch {
		case c == ' ':
			class[c] = space
		case 'a' <= c && c <= 'z':
			class[c] = lower
		case 'A' <= c && c <= 'Z':
			class[c] = upper
		case !httpguts.IsTokenRune(rune(c)):
			class[c] = notToken
		}
	}
	return class
}()

// canonical returns name as a Header key. Like net/http it lets a name with a
// space through unchanged, so that "Content-Length :" frames nothing.
func (p *fieldParser) canonical(name string) (key string, ok bool) {
	var faults uint8
	wrongCase := lower
	for i := range len(name) {
		faults |= nameClass[name[i]] & (notToken | space | wrongCase)
		if wrongCase = upper; name[i] == '-' {
			wrongCase = lower
		}
	}
	switch {
	case name == "" || faults&notToken != 0:
		return "", false
	case faults&space != 0:
		p.notes |= hasOddSyntax
	case faults != 0:
		return textproto.CanonicalMIMEHeaderKey(name), true
	}
	return name, true
}

func isFieldValue(value string) bool {
	for i := range len(value) {
		if c := value[i]; c < ' ' && c != '\t' || c == 0x7f {
			return false
		}
	}
	return true
}

// trimSpace trims spaces and tabs, but unlike textproto leaves a stray CR to be refused.
func trimSpace(s string) string {
	for s != "" && (s[0] == ' ' || s[0] == '\t') {
		s = s[1:]
	}
	for s != "" && (s[len(s)-1] == ' ' || s[len(s)-1] == '\t') {
		s = s[:len(s)-1]
	}
	return s
}

// cutLine splits text after its first line, which ends in LF or CRLF.
func cutLine(text string) (line, rest string) {
	end := strings.IndexByte(text, '\n')
	if end < 0 {
		return text, ""
	}
	return strings.TrimSuffix(text[:end], "\r"), text[end+1:]
}

// measureLines returns the size and number of the complete lines at the start
// of data. It stops after a blank one, which it does not count.
func measureLines(data []byte) (size, lines int, blank bool) {
	for {
		n := bytes.IndexByte(data[size:], '\n')
		if n < 0 {
			return size, lines, false
		}
		if n == 0 || n == 1 && data[size] == '\r' {
			return size + n + 1, lines, true
		}
		size += n + 1
		lines++
	}
}

func malformedField(what, line string) error {
	return textproto.ProtocolError(fmt.Sprintf("%s: %q", what, excerpt(line)))
}

// excerpt keeps a peer from filling a log through an error.
func excerpt(text string) string {
	const most = 256
	if len(text) > most {
		return text[:most] + "..."
	}
	return text
}
