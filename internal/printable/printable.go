// Package printable makes text from outside safe to show.
package printable

import (
	"strconv"
	"strings"
	"unicode/utf8"
)

// Text escapes, as Go would, whatever a terminal or a log could hide or take for a command.
func Text(s string) string {
	var b strings.Builder
	for s != "" {
		c, size := utf8.DecodeRuneInString(s)
		char := s[:size]
		s = s[size:]
		if !strconv.IsPrint(c) || !utf8.ValidString(char) {
			char = strings.Trim(strconv.Quote(char), `"`)
		}
		b.WriteString(char)
	}
	return b.String()
}
