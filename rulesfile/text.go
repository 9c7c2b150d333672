package rulesfile

import (
	"fmt"
	"strings"
	"unicode"

	unicodeenc "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// decode returns a file's text with Unix line ends, and the lines that YAML cannot hold.
func decode(data []byte) (text string, problems []Problem) {
	if len(data) > maxSize {
		return "", []Problem{{Cause: fmt.Sprintf("the file is larger than %d MiB", maxSize>>20)}}
	}
	data, _, err := transform.Bytes(unicodeenc.BOMOverride(unicodeenc.UTF8.NewDecoder()), data)
	if err != nil {
		return "", []Problem{{Cause: err.Error()}}
	}
	var b strings.Builder
	number := 0
	for line := range strings.Lines(lineEnds.Replace(string(data))) {
		number++
		line = strings.TrimRight(line, " \t\n")
		content := strings.TrimLeft(line, " \t")
		if strings.HasPrefix(content, "#") {
			line, content = "", ""
		}
		if cause := checkLine(line[:len(line)-len(content)], content); cause != "" && len(problems) < maxListed {
			problems = append(problems, Problem{number, cause})
		}
		b.WriteString(line)
		b.WriteByte('\n')
	}
	return b.String(), problems
}

func checkLine(indent, content string) string {
	if strings.Contains(indent, "\t") {
		return "the line is indented with a tab: use spaces"
	}
	for _, c := range content {
		switch {
		case c == unicode.ReplacementChar || c == 0:
			return "the line is not UTF-8: save the file as UTF-8"
		case c != '\t' && unicode.IsControl(c), c == '\uFEFF', c == '\u200B':
			return fmt.Sprintf("the line has the invisible character %U: remove it", c)
		}
	}
	if strings.HasPrefix(strings.TrimPrefix(content, "-"), "\u00A0") || strings.Contains(content, ":\u00A0") {
		return "the line has a no-break space where YAML needs a plain one"
	}
	return ""
}
