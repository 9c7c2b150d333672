package rulesfile

import "strings"

// These limits keep a reading under 300 MB.
const (
	maxSize     = 8 << 20
	maxValues   = 500_000 // names count too
	maxProblems = 1000

	// maxDepth leaves room for the format's own five levels and a long chain of merge keys.
	maxDepth = 32
)

// jsonStart goes before JSON's first brace, and tells the library that the brace does not start a name.
const jsonStart = "--- !!map "

// inWords are the characters between which punctuation is only part of a word.
const inWords = ":/0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

// countValues judges by a text's punctuation what it would cost to load, since the YAML library has no limit of its own.
//
// The library keeps a node for each name and value. While it looks for the colon after what could be a name, it also
// keeps every token, which costs up to three times as much. It looks through a row of quoted texts, anchors or tags,
// so those count for more. A misplaced bracket can make it look through the whole file, so then everything does.
func countValues(text string) int {
	var (
		values, openBrackets int
		last, lastSeparator  byte // neither is ever a blank
		newLine              bool // a line has ended since last
	)
	factor := 1
	for i := range len(text) - 1 { // the last byte is a newline
		c, next := text[i], text[i+1]
		if c <= ' ' {
			newLine = newLine || c == '\n'
			continue
		}
		lacksName := in("[{", c) && (last != ':' || newLine) && !strings.HasSuffix(text[:i], jsonStart)
		lacksComma := openBrackets > 0 && newLine && !in(",[{", last) && !in(",]}", c)
		if lacksName || lacksComma {
			factor = 3
		}
		switch {
		case in("[{", c):
			openBrackets++
			values += 2
		case in("]}", c):
			openBrackets = max(0, openBrackets-1)
		case c == ',' && lastSeparator == ':':
			values++ // the colon has counted the name and the value
			lastSeparator = c
		case c != ',' && i > 0 && in(inWords, text[i-1]) && in(inWords, next): // as in an address or a digest
		case in(",:", c):
			values += 2
			lastSeparator = c
		case in("-.", c) && next <= ' ', in("#%", c): // an entry, a document's marker, a comment or a directive
			values++
		case c == '?', in(`"'`, c) && in(`"'`, last):
			values += 2
		case in("&*!", c):
			values += 4
		}
		last, newLine = c, false
	}
	return factor * values
}

// in reports whether c is one of the set's characters.
func in(set string, c byte) bool { return strings.IndexByte(set, c) >= 0 }
