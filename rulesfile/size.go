package rulesfile

import (
	"regexp"
	"strings"
)

// These limits keep a reading under 300 MB. The YAML library has no limit on its nodes, which take 160 bytes each.
const (
	maxSize     = 8 << 20
	maxValues   = 500_000 // names count too
	maxRules    = 20_000
	maxLimits   = 30_000
	maxProblems = 1000

	// A bracket that opens a line could start a name, so the library keeps every token until the bracket closes.
	maxBufferedValues = 100_000
)

var leadingBracket = regexp.MustCompile(`(?m)^[ \t]*(?:(?:[?:-]|[&!]\S*)[ \t]+)*[\[{]`)

// checkSize refuses a text that is too costly to load.
func checkSize(text string) *Problem {
	values := estimateValues(text)
	if values > maxValues {
		return &Problem{Cause: "the file has over 500,000 names and values, to judge by its punctuation"}
	}
	if values <= maxBufferedValues {
		return nil
	}
	if at := leadingBracket.FindStringIndex(text); at != nil {
		return &Problem{1 + strings.Count(text[:at[0]], "\n"), "in a file of over 100,000 names and values, a bracket must open on the line of its name"}
	}
	return nil
}

// estimateValues counts the punctuation that brings a node, or a comment, which costs as much.
func estimateValues(text string) int {
	count := func(marks ...string) (n int) {
		for _, mark := range marks {
			n += strings.Count(text, mark)
		}
		return n
	}
	colons := count(": ", ":\t", ":\n", "? ", "?\t", "?\n")
	commas := count(",", "[", "{")
	// A colon or a comma can bring a name and a value. Together, as in JSON, they bring at most three nodes.
	separated := 2*max(colons, commas) + min(colons, commas) + count("- ", "-\t", "-\n", " #", "\t#")
	// In broken YAML, these tokens can pile up with nothing between them.
	unseparated := count(`"`, "'")/2 + count("&", "*", "!", "]", "}")
	return max(separated, unseparated)
}
