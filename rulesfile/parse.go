package rulesfile

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/internal/clientip"
	"github.com/headgate/headgate/internal/printable"
	"github.com/headgate/headgate/keyfunc"
)

// A parser turns a tree into rules, and carries on past a problem so as to report them all.
type parser struct {
	source   source
	funcs    map[string]keyfunc.Func // nil accepts any name
	limits   map[string]*allowance   // those of the current rule by their text, which long lists repeat
	parsed   int                     // how many limits were parsed, in all rules
	problems []Problem
}

func parse(path string, data []byte, funcs map[string]keyfunc.Func) (*Set, error) {
	src, problems := decode(data)
	if len(problems) > 0 {
		return nil, &Error{path, problems}
	}
	root, problem := load(src)
	if problem != nil {
		return nil, &Error{path, []Problem{*problem}}
	}
	p := &parser{source: src, funcs: funcs, limits: map[string]*allowance{}}
	set := p.set(root)
	if len(p.problems) > 0 {
		return nil, newError(path, p.problems)
	}
	return set, nil
}

func (p *parser) fail(line int, cause string) {
	if len(p.problems) < maxProblems {
		p.problems = append(p.problems, Problem{line, printable.Text(cause)})
	}
}

// A pair is one "name: value" of a mapping.
type pair struct {
	name  string
	line  int
	value *yaml.Node
	key   *yaml.Node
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
			pairs = append(pairs, pair{name.Value, name.Line, value, name})
		}
		lines[name.Value] = cmp.Or(lines[name.Value], name.Line)
	}
	for _, mapping := range merged {
		for _, entry := range p.pairs(mapping, "what << merges") {
			if _, present := lines[entry.name]; !present {
				lines[entry.name] = entry.line
				pairs = append(pairs, entry)
			}
		}
	}
	return pairs
}

func (p *parser) fields(n *yaml.Node, what string, known ...string) map[string]*yaml.Node {
	fields := map[string]*yaml.Node{}
	for _, entry := range p.pairs(n, what) {
		if slices.Contains(known, entry.name) {
			fields[entry.name] = entry.value
		} else {
			p.fail(entry.line, unknown("field", entry.name, known))
		}
	}
	return fields
}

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

func (p *parser) set(root *yaml.Node) *Set {
	set := &Set{byName: map[string]*Rule{}}
	for _, entry := range p.pairs(p.fields(root, "the file", "rules")["rules"], "rules") {
		switch {
		case len(set.rules) == maxRules:
			p.fail(entry.line, "the file has over 20,000 rules")
			return set
		case entry.value.Kind != yaml.MappingNode:
			p.fail(entry.line, "the rule"+mention(entry.name)+` needs fields under it, such as "limit: 100/minute"`)
		case entry.name == "" || entry.name != printable.Text(entry.name):
			p.fail(entry.line, "a rule's name must be printable, and not empty")
		default:
			rule := p.rule(entry)
			set.rules, set.byName[rule.name] = append(set.rules, rule), rule
		}
	}
	if len(set.rules) == 0 && len(p.problems) == 0 {
		p.fail(root.Line, `the file is empty: it needs "rules:", and a rule under that`)
	}
	return set
}

func (p *parser) rule(entry pair) *Rule {
	clear(p.limits)
	r := &Rule{name: entry.name, line: entry.line, key: ipKey(defaultIPv6Bits)}
	fields := p.fields(entry.value, "a rule", "key", "limit", "plans", "overrides", "allow", "deny", "shadow", "prefetch", "on_failure")
	if n, ok := fields["key"]; ok {
		r.key = p.key(n)
	}
	if n, ok := fields["shadow"]; ok {
		r.shadow = p.flag(n, "shadow")
	}
	if n, ok := fields["prefetch"]; ok {
		r.prefetch = p.flag(n, "prefetch")
	}
	if n, ok := fields["on_failure"]; ok {
		r.onFailure = policies[p.choice(n, "on_failure", "local", "open", "closed")]
	}
	if n, ok := fields["limit"]; ok {
		r.limit = *p.limit(n, r, false)
	} else {
		p.fail(entry.line, fmt.Sprintf(`rule %q has no limit: give it one, or "limit: unlimited"`, r.name))
	}
	for _, plan := range p.pairs(fields["plans"], "plans") {
		if plan.name == "" {
			p.fail(plan.line, "a plan needs a name")
		} else if cause := p.slip(fields["plans"], plan.key); cause != "" {
			p.fail(plan.line, "a plan's name "+cause)
		}
		r.plans.add(plan.name, plan.line, p.limit(plan.value, r, false))
	}
	p.overrides(fields["overrides"], r)
	r.allow, r.deny = p.callers(fields["allow"], "allow", r), p.callers(fields["deny"], "deny", r)
	return r
}

var policies = map[string]core.FailurePolicy{"local": core.FailLocal, "open": core.FailOpen, "closed": core.FailClosed}

func (p *parser) flag(n *yaml.Node, field string) bool {
	return slices.Contains([]string{"true", "yes", "on"}, p.choice(n, field, "true", "false", "yes", "no", "on", "off"))
}

func (p *parser) choice(n *yaml.Node, field string, known ...string) string {
	text, ok := p.text(n, field)
	word := strings.ToLower(text)
	if ok && !slices.Contains(known, word) {
		p.fail(n.Line, unknown(field+" value", text, known))
	}
	return word
}

// limit reads a limit of r. If secret is set, an error leaves out the text.
func (p *parser) limit(n *yaml.Node, r *Rule, secret bool) *allowance {
	text, ok := p.text(n, "the limit")
	if !ok {
		return &allowance{}
	}
	if a := p.limits[text]; a != nil {
		return a
	}
	p.parsed++
	if p.parsed > maxLimits {
		p.fail(n.Line, "the file has over 30,000 different limits, counting each rule's apart")
		return &allowance{}
	}
	limit, err := core.ParseLimit(text)
	if err != nil {
		cause := err.Error()
		if secret {
			cause = withhold(cause, text)
		}
		p.fail(n.Line, cause)
		return &allowance{}
	}
	if r.shadow {
		limit = limit.Shadow()
	}
	if r.prefetch {
		limit = limit.Prefetch()
	}
	a := newAllowance(limit)
	if err := limit.Validate(); err != nil {
		p.fail(n.Line, err.Error())
	} else {
		p.limits[text] = &a
	}
	return &a
}

func (p *parser) overrides(n *yaml.Node, r *Rule) {
	for _, entry := range p.pairs(n, "overrides") {
		if cause := p.slip(n, entry.key); cause != "" {
			p.fail(entry.line, "an override's caller "+cause)
			continue
		}
		limit := p.limit(entry.value, r, r.key.secret)
		key, ok := p.caller(entry.name, entry.line, r)
		if first, repeated := r.overrides.entries[key]; repeated {
			p.fail(entry.line, fmt.Sprintf("duplicate override: line %d names the same caller", first.line))
		} else if ok {
			r.overrides.add(key, entry.line, limit)
		}
	}
}

func (p *parser) caller(text string, line int, r *Rule) (string, bool) {
	if r.key.global {
		p.fail(line, `under "key: global" all callers are one, so none can be named by key`)
		return "", false
	}
	key, err := r.key.f.Parse(text)
	if err != nil && text != "" && r.key.verbatim && !r.key.joined && !errors.Is(err, clientip.ErrZone) {
		return text, true // the program's function may give some callers a key of its own, such as "office"
	}
	if err != nil {
		cause := err.Error()
		if prefix, err := listedRange(text); err == nil && !prefix.IsSingleIP() {
			cause += ": ranges go under allow or deny, in ips"
		}
		p.fail(line, cause)
	}
	return key, err == nil
}

func (p *parser) callers(n *yaml.Node, what string, r *Rule) (c callers) {
	if !isNull(n) && n.Kind != yaml.MappingNode {
		p.fail(n.Line, what+` takes "ips:" for addresses and ranges, and "keys:" for callers' keys, each with a list`)
		return c
	}
	fields := p.fields(n, what, "ips", "keys")
	for _, item := range items(fields["ips"]) {
		if text, ok := p.listed(fields["ips"], item, "an entry of ips"); ok {
			if prefix, err := listedRange(text); err != nil {
				p.fail(item.Line, err.Error())
			} else {
				c.addRange(prefix)
			}
		}
	}
	for _, item := range items(fields["keys"]) {
		if text, ok := p.listed(fields["keys"], item, "an entry of keys"); ok {
			if key, ok := p.caller(text, item.Line, r); ok {
				c.keys.add(key, item.Line, nil)
			}
		}
	}
	return c
}
