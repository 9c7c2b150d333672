package main

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/headgate/headgate/internal/printable"
)

// spell makes a key or a name printable. Different ones never read the same, and unspell gives each back.
func spell(s string) string {
	if s == "" || strings.ContainsAny(s, `" `) || s != printable.Text(s) {
		return strconv.QuoteToASCII(s)
	}
	return s
}

func unspell(s string) string {
	if plain, err := strconv.Unquote(s); err == nil && s[0] == '"' {
		return plain
	}
	return s
}

var passwords = regexp.MustCompile(`(://).*(@)|(password=)\S*`)

// redact hides the password of a URL that was given in the wrong place.
func redact(message string) string { return passwords.ReplaceAllString(message, "$1$3***$2") }

// grouped writes a count with commas.
func grouped(n int64) string {
	s := strconv.FormatInt(n, 10)
	for i := len(s) - 3; i > 0; i -= 3 {
		s = s[:i] + "," + s[i:]
	}
	return s
}

func counted(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return grouped(n) + " " + noun
}

func seconds(d time.Duration) int64 { return int64((d + time.Second - 1) / time.Second) }

// wait writes a number of seconds in its two largest units.
func wait(seconds int64) string {
	const minute, hour, day = 60, 3600, 86_400
	two := func(large int64, largeUnit string, small int64, smallUnit string) string {
		if small == 0 {
			return fmt.Sprintf("%d%s", large, largeUnit)
		}
		return fmt.Sprintf("%d%s%d%s", large, largeUnit, small, smallUnit)
	}
	switch {
	case seconds >= day:
		return two(seconds/day, "d", seconds%day/hour, "h")
	case seconds >= hour:
		return two(seconds/hour, "h", seconds%hour/minute, "m")
	case seconds >= minute:
		return two(seconds/minute, "m", seconds%minute, "s")
	default:
		return fmt.Sprintf("%ds", seconds)
	}
}

// columns aligns rows of as many cells, and leaves out a column that is empty.
func columns(indent string, rows [][]string) (lines []string) {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', tabwriter.DiscardEmptyColumns)
	for _, row := range rows {
		say(table, strings.Join(row, "\v"))
	}
	_ = table.Flush() // a Builder does not fail
	for line := range strings.Lines(text.String()) {
		lines = append(lines, indent+strings.TrimRight(line, " \n"))
	}
	return lines
}
