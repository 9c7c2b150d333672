package rulesfile

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"unicode"

	unicodeenc "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

var (
	lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")
	escape   = regexp.MustCompile(`(?i)\\ud[89ab]..\\ud[c-f]..|\\.`)
)

// A source is a file's text as the YAML library gets it. Its lines have the file's own numbers.
type source struct {
	text   string
	starts []int32 // the offset of each line, and then of the end
}

// line returns the line with that number, from 1, or "" if there is none.
func (s source) line(number int) string {
	if number < 1 || number >= len(s.starts) {
		return ""
	}
	return s.text[s.starts[number-1]:s.starts[number]]
}

// decode returns a file's text with Unix line ends and without its comment lines, and the lines that YAML cannot hold.
func decode(data []byte) (src source, problems []Problem) {
	if len(data) > maxSize {
		return source{}, []Problem{{Cause: fmt.Sprintf("the file is larger than %d MiB", maxSize>>20)}}
	}
	data, _, err := transform.Bytes(unicodeenc.BOMOverride(unicodeenc.UTF8.NewDecoder()), data)
	if err != nil {
		return source{}, []Problem{{Cause: err.Error()}}
	}
	text := lineEnds.Replace(string(data))
	var b strings.Builder
	b.Grow(len(jsonStart) + len(text) + 1)
	src.starts = make([]int32, 1, strings.Count(text, "\n")+2)
	begun := false
	for line := range strings.Lines(text) {
		line = strings.TrimRight(line, " \t\n")
		content := strings.TrimLeft(line, " \t")
		// A comment may hold any bytes. Directives change nothing here, and the library refuses "%YAML 1.2".
		if strings.HasPrefix(content, "#") || strings.HasPrefix(line, "%YAML ") || strings.HasPrefix(line, "%TAG ") {
			line, content = "", ""
		}
		if cause := checkLine(content); cause != "" && len(problems) < maxListed {
			problems = append(problems, Problem{len(src.starts), cause})
		}
		if !begun && strings.HasPrefix(content, "{") {
			line = jsonStart + content
		}
		begun = begun || content != ""
		b.WriteString(joinSurrogates(line))
		b.WriteByte('\n')
		src.starts = append(src.starts, int32(b.Len()))
	}
	src.text = b.String()
	return src, problems
}

// joinSurrogates rewrites JSON's escape for a character past U+FFFF, such as "\ud83d\ude00", which the library refuses.
func joinSurrogates(line string) string {
	if !strings.Contains(line, `\ud`) && !strings.Contains(line, `\uD`) {
		return line
	}
	return quotedText.ReplaceAllStringFunc(line, func(quoted string) string {
		return escape.ReplaceAllStringFunc(quoted, func(escaped string) string {
			var character string
			if len(escaped) < len(`\ud83d\ude00`) || json.Unmarshal([]byte(`"`+escaped+`"`), &character) != nil {
				return escaped
			}
			return character
		})
	})
}

// checkLine names what keeps a line from being YAML, where the library's message would not.
func checkLine(content string) string {
	if strings.HasPrefix(content, "```") || content == "~~~" || content == "~~~yaml" {
		return "the line is a Markdown code fence: remove it, and any text outside the fences"
	}
	for _, c := range content {
		switch {
		case c == unicode.ReplacementChar || c == 0:
			return "the line is not UTF-8: save the file as UTF-8"
		case c != '\t' && unicode.In(c, unicode.Cc, unicode.Zl, unicode.Zp), c == '\uFEFF', c == '\u200B':
			return fmt.Sprintf("the line has the invisible character %U: remove it", c)
		}
	}
	if strings.HasPrefix(strings.TrimPrefix(content, "-"), "\u00A0") || strings.Contains(content, ":\u00A0") {
		return "the line has a no-break space where YAML needs a plain one"
	}
	return ""
}
