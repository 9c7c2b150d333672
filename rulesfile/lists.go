package rulesfile

import (
	"regexp"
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

// listed returns the text of an entry of ips or keys, unless it is valid YAML that nobody is likely to have meant.
func (p *parser) listed(list, item *yaml.Node, what string) (string, bool) {
	// YAML takes the last colon of an address such as 2001:db8:: for the one after a name.
	if item.Kind == yaml.MappingNode && len(item.Content) == 2 && isNull(item.Content[1]) && strings.HasSuffix(item.Content[0].Value, ":") {
		return item.Content[0].Value + ":", true
	}
	if cause := p.slip(list, item); cause != "" {
		p.fail(item.Line, what+" "+cause)
		return "", false
	}
	return p.text(item, what)
}

// slip says what is suspect about an entry, without its text, which may be a secret.
func (p *parser) slip(list, item *yaml.Node) string {
	spaced := strings.ContainsAny(item.Value, " \n")
	line := p.source.line(item.Line)
	switch {
	case item.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0:
		return ""
	case spaced && len(line) <= maxTypedLine && !strings.Contains(line, item.Value):
		return `runs over several lines: start each entry with "- " at the same indentation, or quote the text if it is one entry`
	case item.Tag == "!!str" && item.Style&yaml.TaggedStyle != 0:
		return ""
	case isNull(item) && item.Value != "":
		return "is null: remove it, or quote it if it is meant"
	case placeholder.MatchString(item.Value), item.Kind == yaml.MappingNode && placeholder.MatchString(line[:min(len(line), maxTypedLine)]):
		return unfilled
	case exponentForm.MatchString(item.Value):
		return "looks like a number that a template rewrote with an exponent: write its digits, or quote it if it is meant"
	case spaced && list.Style&yaml.FlowStyle != 0 && len(list.Content) == 1:
		return "looks like a list without commas, as a template prints one: add the commas, or quote it if it is meant"
	}
	return ""
}
