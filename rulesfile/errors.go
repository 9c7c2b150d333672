package rulesfile

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/headgate/headgate/internal/printable"
)

// maxListed bounds the problems, names or callers that one message spells out.
const maxListed = 20

// Error is what is wrong with a file's content. Its text has a line for each problem, as in "limits.yaml:7: cause".
type Error struct {
	Path     string
	Problems []Problem // in the file's order
}

// Problem is one mistake in a file.
type Problem struct {
	Line  int    // from 1; 0 if it concerns the whole file
	Cause string // printable, and free of API keys
}

func newError(path string, problems []Problem) *Error {
	slices.SortStableFunc(problems, func(a, b Problem) int { return a.Line - b.Line })
	return &Error{path, slices.Compact(problems)} // each alias of a faulty value repeats its problem
}

func (e *Error) Error() string {
	var lines []string
	for i, p := range e.Problems {
		place := printable.Text(e.Path)
		if i == maxListed {
			lines = append(lines, fmt.Sprintf("%s: and %d more", place, len(e.Problems)-i))
			break
		}
		if p.Line > 0 {
			place += ":" + strconv.Itoa(p.Line)
		}
		lines = append(lines, place+": "+p.Cause)
	}
	return strings.Join(lines, "\n")
}

func abridge(items []string) string {
	if len(items) > maxListed {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:maxListed], ", "), len(items)-maxListed)
	}
	return strings.Join(items, ", ")
}

var (
	plainWords = regexp.MustCompile(`^[A-Za-z][a-z]{0,9}([ _-][a-z]{1,10})?$`)
	quotedText = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)
)

// mention quotes misplaced text only if it is a word or two: anything else may be an API key on the wrong line.
func mention(text string) string {
	if plainWords.MatchString(text) {
		return " " + strconv.Quote(text)
	}
	return ""
}

// withhold blanks what a message quotes from text, and keeps the examples that it quotes.
func withhold(message, text string) string {
	squeezed := strings.Join(strings.Fields(text), " ")
	return quotedText.ReplaceAllStringFunc(message, func(quoted string) string {
		if inner, _ := strconv.Unquote(quoted); inner == text || strings.Contains(squeezed, inner) {
			return `"..."`
		}
		return quoted
	})
}

// unknown describes a word that is none of the known ones, and suggests the nearest.
func unknown(what, word string, known []string) string {
	best, least := "", 3
	for _, candidate := range known {
		if len(word) > len(candidate)+2 {
			continue
		}
		if d := distance(strings.ToLower(word), candidate); d < least && d < len(candidate) {
			best, least = candidate, d
		}
	}
	if best != "" {
		return fmt.Sprintf("unknown %s %q: did you mean %q?", what, word, best)
	}
	return fmt.Sprintf("unknown %s%s: use one of %s", what, mention(word), strings.Join(known, ", "))
}

// distance counts the bytes to insert, delete or replace to turn a into b.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
