package rulesfile

import (
	"strings"

	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/token"

	"github.com/headgate/headgate/internal/printable"
)

const (
	maxDepth    = 16      // well past the format's own five levels
	maxBrackets = 100_000 // a file of nothing else would cost gigabytes in tokens
	tooDeep     = "the values are nested too deeply"
)

type shape uint8

const (
	absent shape = iota
	scalar
	list
	mapping
)

// A node is a YAML value. A scalar is only ever text, so 007, 1e3 and no stay as they were written.
type node struct {
	shape shape
	line  int
	text  string
	items []node
	pairs []pair
}

type pair struct {
	name  string
	line  int
	value node
}

// A treeReader nests the YAML library's tokens. The library's own parser takes time quadratic in a mapping's
// length, and its errors quote lines that may hold API keys.
type treeReader struct {
	tokens  []*token.Token
	problem *Problem // the first; no tokens are left after it
}

func readTree(text string) (node, *Problem) {
	if strings.Count(text, "[")+strings.Count(text, "{") > maxBrackets {
		return node{}, &Problem{Cause: "the file has over 100,000 opening brackets"}
	}
	r := &treeReader{}
	ended := false
	for _, t := range lexer.Tokenize(text) {
		switch cause := unsupported(t); {
		case t.Type == token.CommentType:
		case t.Type == token.DocumentEndType:
			ended = true
		case t.Type == token.DocumentHeaderType && len(r.tokens) == 0:
		case t.Type == token.DocumentHeaderType || ended:
			return node{}, &Problem{t.Position.Line, "a second YAML document starts here: a rules file has one"}
		case cause != "":
			return node{}, &Problem{t.Position.Line, cause}
		default:
			r.tokens = append(r.tokens, t)
		}
	}
	if len(r.tokens) == 0 {
		return node{}, nil
	}
	root := r.block(0)
	if len(r.tokens) > 0 {
		r.fail(r.tokens[0], misplaced)
	}
	return root, r.problem
}

const misplaced = `this does not fit here: check the indentation, and quote text that has ": ", a comma or a bracket`

func unsupported(t *token.Token) string {
	switch t.Type {
	case token.InvalidType:
		return "invalid YAML: " + printable.Text(quotedText.ReplaceAllString(t.Error, "the text"))
	case token.AnchorType, token.AliasType, token.MergeKeyType:
		return "YAML anchors, aliases and merge keys (&, *, <<) are not supported: write the value out, or quote it"
	case token.TagType, token.DirectiveType, token.MappingKeyType:
		return "YAML tags, directives and explicit keys (!, %, ?) are not supported: remove it, or quote the text"
	case token.LiteralType, token.FoldedType:
		return "YAML block text (|, >) is not supported: put the value on one line"
	}
	// YAML would join a list item that is indented too far to the one above.
	if isScalar(t) && strings.Contains(strings.TrimSpace(t.Origin), "\n") {
		return "a value runs over several lines: check the indentation, colons and quotes here"
	}
	return ""
}

func isScalar(t *token.Token) bool {
	return t.Indicator == token.NotIndicator || t.Indicator == token.QuotedScalarIndicator
}

func (r *treeReader) fail(t *token.Token, cause string) {
	if r.problem == nil {
		r.problem = &Problem{t.Position.Line, cause}
	}
	r.tokens = nil
}

func (r *treeReader) at(kind token.Type) bool { return len(r.tokens) > 0 && r.tokens[0].Type == kind }

func (r *treeReader) atName() bool {
	return len(r.tokens) > 1 && isScalar(r.tokens[0]) && r.tokens[1].Type == token.MappingValueType
}

// column is that of the next token, or 0 at the end.
func (r *treeReader) column() int {
	if len(r.tokens) == 0 {
		return 0
	}
	return r.tokens[0].Position.Column
}

func (r *treeReader) take() *token.Token {
	t := r.tokens[0]
	r.tokens = r.tokens[1:]
	return t
}

// block reads a value that nests by indentation. There must be a token left.
func (r *treeReader) block(depth int) node {
	n, column := node{line: r.tokens[0].Position.Line}, r.column()
	switch {
	case depth > maxDepth:
		r.fail(r.tokens[0], tooDeep)
	case r.at(token.SequenceEntryType):
		n.shape = list
		for r.at(token.SequenceEntryType) && r.column() == column {
			item := node{line: r.take().Position.Line}
			if r.column() > column {
				item = r.block(depth + 1)
			}
			n.items = append(n.items, item)
		}
	case r.atName():
		n.shape = mapping
		for r.column() == column {
			n.pairs = append(n.pairs, r.blockPair(depth))
		}
	default:
		return r.inline(depth)
	}
	if r.column() > column {
		r.fail(r.tokens[0], misplaced)
	}
	return n
}

func (r *treeReader) blockPair(depth int) pair {
	if !r.atName() {
		r.fail(r.tokens[0], `expected "name: value", with a space after the colon`)
		return pair{}
	}
	column := r.column()
	p := r.name()
	switch {
	case len(r.tokens) == 0:
	case r.tokens[0].Position.Line == p.line:
		p.value = r.inline(depth + 1)
	case r.column() > column, r.column() == column && r.at(token.SequenceEntryType):
		p.value = r.block(depth + 1)
	}
	return p
}

// name reads a name and its colon.
func (r *treeReader) name() pair {
	t, _ := r.take(), r.take()
	return pair{name: t.Value, line: t.Position.Line, value: node{line: t.Position.Line}}
}

// inline reads a scalar, a [list] or a {mapping}. There must be a token left.
func (r *treeReader) inline(depth int) node {
	t := r.take()
	n := node{line: t.Position.Line}
	switch {
	case depth > maxDepth:
		r.fail(t, tooDeep)
	case t.Type == token.NullType:
	case isScalar(t):
		n.shape, n.text = scalar, t.Value
	case t.Type == token.SequenceStartType:
		n.shape = list
		r.entries(t, token.SequenceEndType, func() { n.items = append(n.items, r.inline(depth+1)) })
	case t.Type == token.MappingStartType:
		n.shape = mapping
		r.entries(t, token.MappingEndType, func() { n.pairs = append(n.pairs, r.inlinePair(depth)) })
	default:
		r.fail(t, misplaced)
	}
	return n
}

func (r *treeReader) inlinePair(depth int) pair {
	if !r.atName() {
		r.fail(r.tokens[0], `expected "name: value": inside braces, quote text that has a comma or a colon`)
		return pair{}
	}
	p := r.name()
	if len(r.tokens) > 0 && !r.at(token.CollectEntryType) && !r.at(token.MappingEndType) {
		p.value = r.inline(depth + 1)
	}
	return p
}

// entries calls read for each comma-separated entry, and takes the closing bracket.
func (r *treeReader) entries(open *token.Token, end token.Type, read func()) {
	for len(r.tokens) > 0 && !r.at(end) {
		read()
		if r.at(token.CollectEntryType) {
			r.take()
		} else if len(r.tokens) > 0 && !r.at(end) {
			r.fail(r.tokens[0], "expected a comma or a closing bracket: inside brackets, quote text that has a colon")
		}
	}
	if !r.at(end) {
		r.fail(open, "the bracket is never closed")
		return
	}
	r.take()
}
