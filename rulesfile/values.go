package rulesfile

import (
	"cmp"
	"fmt"
	"iter"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

const unfilled = "looks like a template that was not filled in: quote the text if it is meant"

// maxTypedLine spares a search of the whole file for each entry where a tool wrote it on one line.
const maxTypedLine = 4096

var (
	// placeholder is what envsubst, Kubernetes and Go's templates leave when they have no value, or the wrong type.
	placeholder = regexp.MustCompile(`\$[{(]|(^|[|:_-])\$[A-Z_][A-Z0-9_]+\b|\{\{|<no value>|<nil>|^map\[|%!\w\(`)
	// exponentForm is how Helm writes a number from a million up.
	exponentForm = regexp.MustCompile(`^-?\d(\.\d+)?e\+\d\d+$`)
)

// A pair is one "name: value" of a mapping.
type pair struct {
	name, value *yaml.Node
}

// pairs returns a mapping's entries without repeats, then those that its merge key adds. A null has none.
func (p *parser) pairs(n *yaml.Node, what string) []pair {
	if isNull(n) {
		return nil
	}
	if n.Kind != yaml.MappingNode {
		p.fail(n.Line, what+` must hold "name: value" lines`)
		return nil
	}
	pairs := make([]pair, 0, len(n.Content)/2)
	lines := make(map[string]int, len(n.Content)/2)
	var merged []*yaml.Node
	for entry := range slices.Chunk(n.Content, 2) {
		name, value := entry[0], entry[1]
		switch first, repeated := lines[name.Value]; {
		case name.Kind != yaml.ScalarNode:
			p.fail(name.Line, "a name in "+what+" is in brackets or braces, and "+unfilled)
		case repeated:
			p.fail(name.Line, fmt.Sprintf("duplicate entry in %s: it is also on line %d", what, first))
		case name.Tag == "!!merge":
			merged = items(value)
		default:
			pairs = append(pairs, pair{name, value})
		}
		lines[name.Value] = cmp.Or(lines[name.Value], name.Line)
	}
	clear(n.Content) // see consume
	for _, mapping := range merged {
		for _, entry := range p.pairs(mapping, "what << merges") {
			if _, present := lines[entry.name.Value]; !present {
				lines[entry.name.Value] = entry.name.Line
				pairs = append(pairs, entry)
			}
		}
	}
	return pairs
}

// fields returns a mapping's values by name, and reports the names that are not known.
func (p *parser) fields(n *yaml.Node, what string, known ...string) map[string]*yaml.Node {
	fields := map[string]*yaml.Node{}
	for _, entry := range p.pairs(n, what) {
		if slices.Contains(known, entry.name.Value) {
			fields[entry.name.Value] = entry.value
		} else {
			p.fail(entry.name.Line, unknown("field", entry.name.Value, known))
		}
	}
	return fields
}

// text returns a single value that is not empty.
func (p *parser) text(n *yaml.Node, what string) (string, bool) {
	switch {
	case len(p.problems) == maxProblems: // no more would be reported
	case n.Kind != yaml.ScalarNode:
		p.fail(n.Line, what+" must be a single value")
	case isNull(n), strings.TrimSpace(n.Value) == "":
		p.fail(n.Line, what+" has no value")
	default:
		return n.Value, true
	}
	return "", false
}

// consume yields the elements and drops them, so that a large file's nodes are freed as its rules grow.
func consume[T pair | *yaml.Node](elements []T) iter.Seq[T] {
	return func(yield func(T) bool) {
		for i := 0; i < len(elements) && yield(elements[i]); i++ {
			clear(elements[i : i+1])
		}
	}
}

// items returns a list's entries. A single value is a list of one, and a null is a list of none.
func items(n *yaml.Node) []*yaml.Node {
	switch {
	case isNull(n):
		return nil
	case n.Kind == yaml.SequenceNode:
		return n.Content
	}
	return []*yaml.Node{n}
}

// listed returns the text of an entry of ips or keys.
func (p *parser) listed(list, item *yaml.Node, what string) (string, bool) {
	// YAML takes the last colon of an address such as 2001:db8:: for the one after a name.
	if item.Kind == yaml.MappingNode && len(item.Content) == 2 && isNull(item.Content[1]) && strings.HasSuffix(item.Content[0].Value, ":") {
		return item.Content[0].Value + ":", true
	}
	if !p.meant(list, item, what) {
		return "", false
	}
	return p.text(item, what)
}

// meant reports a name or an entry that is valid YAML but likely a slip. It leaves out the text, which may be a secret.
func (p *parser) meant(list, item *yaml.Node, what string) bool {
	spaced := strings.ContainsAny(item.Value, " \n")
	line := p.source.line(item.Line)
	var cause string
	switch {
	case item.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0:
	case spaced && len(line) <= maxTypedLine && !strings.Contains(line, item.Value):
		cause = `runs over several lines: start each entry with "- " at the same indentation, or quote the text if it is one entry`
	case item.Tag == "!!str" && item.Style&yaml.TaggedStyle != 0:
	case isNull(item) && item.Value != "":
		cause = "is null: remove it, or quote it if it is meant"
	case placeholder.MatchString(item.Value), item.Kind == yaml.MappingNode && placeholder.MatchString(line[:min(len(line), maxTypedLine)]):
		cause = unfilled
	case exponentForm.MatchString(item.Value):
		cause = "looks like a number that a template rewrote with an exponent: write its digits, or quote it if it is meant"
	case spaced && list.Style&yaml.FlowStyle != 0 && len(list.Content) == 1:
		cause = "looks like a list without commas, as a template prints one: add the commas, or quote it if it is meant"
	}
	if cause != "" {
		p.fail(item.Line, what+" "+cause)
	}
	return cause == ""
}
