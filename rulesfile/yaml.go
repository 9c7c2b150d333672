package rulesfile

import (
	"cmp"
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
	"go.yaml.in/yaml/v4/plugin/loaderlimits"
)

const tooDeep = "the values are nested too deeply"

// load returns the file's one document with its aliases resolved. It skips empty documents, which templates leave.
func load(src source) (*yaml.Node, *Problem) {
	if countValues(src.text) > maxValues {
		return nil, &Problem{Cause: "the file has over 500,000 names and values, to judge by its punctuation: " +
			"they count threefold if a bracket does not open right after a name, or a line in brackets lacks its comma"}
	}
	loader, err := yaml.NewLoader(strings.NewReader(src.text), yaml.WithPlugin(loaderlimits.New(loaderlimits.DepthValue(maxDepth))))
	if err != nil {
		return nil, &Problem{Cause: err.Error()}
	}
	root := &yaml.Node{Tag: nullTag}
	for {
		var document yaml.Node
		err := loader.Load(&document)
		switch {
		case errors.Is(err, io.EOF):
			return root, new(expansion).resolve(root, 0)
		case err != nil:
			return nil, syntaxProblem(err, src)
		case isNull(document.Content[0]):
		case !isNull(root):
			return nil, &Problem{document.Line, "a second YAML document starts here: a rules file has one"}
		case isManifest(document.Content[0]):
			return nil, &Problem{document.Line, `this is a Kubernetes manifest, such as a ConfigMap: the rules file is only the text under its "data", from "rules:" on`}
		default:
			root = document.Content[0]
		}
	}
}

const nullTag = "!!null"

func isNull(n *yaml.Node) bool { return n == nil || n.Tag == nullTag }

func isManifest(n *yaml.Node) bool {
	has := func(name string) bool {
		return slices.ContainsFunc(n.Content, func(child *yaml.Node) bool { return child.Value == name })
	}
	return has("kind") && (has("apiVersion") || has("ConfigMap"))
}

// syntaxProblem words the library's error for someone who edits the file. It quotes nothing from the file.
func syntaxProblem(err error, src source) *Problem {
	var e *yaml.LoadError
	if !errors.As(err, &e) {
		return &Problem{Cause: "invalid YAML"}
	}
	says := func(words string) bool { return strings.Contains(e.Message, words) }
	line := src.line(e.Mark.Line)
	switch {
	case says("max depth"):
		return &Problem{e.Mark.Line, tooDeep}
	case says("<document start>"):
		return &Problem{e.Mark.Line, "this is past the end of the YAML document: check the indentation and the brackets above"}
	case says("unknown anchor"):
		return &Problem{e.Mark.Line, "the alias has no anchor above it: define one with &, or quote text that starts with *"}
	case placeholder.MatchString(line):
		return &Problem{e.Mark.Line, "the line " + unfilled}
	case says("expected ','"):
		return &Problem{e.ContextMark.Line, "the bracket is never closed, or a comma is missing after it: inside brackets, quote text that has a colon"}
	case strings.HasPrefix(strings.TrimLeft(line, " "), "\t") && (says("tab") || says("any token")):
		return &Problem{e.Mark.Line, "the line is indented with a tab: use spaces"}
	case says("end of stream"), says("document indicator"):
		return &Problem{e.ContextMark.Line, "invalid YAML: the quote is never closed"}
	case says("expected ':'"):
		return &Problem{e.ContextMark.Line, `expected "name: value", with a space after the colon, or "- " before an entry of a list`}
	}
	return &Problem{e.Mark.Line, "invalid YAML: " + e.Message + ": check the indentation, colons and quotes here and on the line above"}
}

// plainTags leave a value's text as it is. Any other, such as !Ref or !!binary, asks for work that nobody did.
var plainTags = regexp.MustCompile(`^!!(str|int|float|bool|null|timestamp|merge|seq|map|python/(str|unicode|tuple))$`)

// An expansion counts what a document holds once every alias is written out.
type expansion struct {
	values, bytes int
}

// resolve replaces the aliases under n with their anchors' nodes. The depth limit ends an alias that holds itself.
func (e *expansion) resolve(n *yaml.Node, depth int) *Problem {
	e.values++
	e.bytes += len(n.Value)
	switch {
	case depth > maxDepth:
		return &Problem{n.Line, tooDeep}
	case e.values > maxValues || e.bytes > maxSize:
		return &Problem{n.Line, "with its aliases written out, the file has over 500,000 names and values, or over 8 MiB"}
	case n.Style&yaml.TaggedStyle != 0 && !plainTags.MatchString(n.Tag):
		return &Problem{n.Line, "the YAML tag is not one for plain data, such as !!str: remove it, or quote text that starts with !"}
	case isBlockText(n):
		n.Value = strings.TrimRight(n.Value, "\n")
	}
	for i, child := range n.Content {
		n.Content[i] = unshared(cmp.Or(child.Alias, child))
		if problem := e.resolve(n.Content[i], depth+1); problem != nil {
			if child.Kind == yaml.AliasNode {
				problem.Line = child.Line
			}
			return problem
		}
	}
	return nil
}

// unshared copies a list or a mapping, so that the parser can consume it without emptying its aliases.
func unshared(n *yaml.Node) *yaml.Node {
	if len(n.Content) == 0 {
		return n
	}
	own := *n
	own.Content = slices.Clone(n.Content)
	return &own
}

func isBlockText(n *yaml.Node) bool { return n.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0 }
