package rulesfile

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"

	"go.yaml.in/yaml/v4"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/internal/printable"
	"github.com/headgate/headgate/keyfunc"
)

// A parser turns a tree into rules, and carries on past a problem so as to report them all.
type parser struct {
	source   source
	funcs    map[string]keyfunc.Func // nil accepts any name
	problems []Problem

	// These serve the current rule, whose lists can be long.
	limits       map[string]*core.Limit // by their text
	callerParser func() func(id string) (string, error)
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
	p := &parser{source: src, funcs: funcs, limits: map[string]*core.Limit{}}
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

func (p *parser) set(root *yaml.Node) *Set {
	set := &Set{byName: map[string]*Rule{}}
	for entry := range consume(p.pairs(p.fields(root, "the file", "rules")["rules"], "rules")) {
		switch name, line := entry.name.Value, entry.name.Line; {
		case entry.value.Kind != yaml.MappingNode:
			p.fail(line, "the rule"+mention(name)+` needs fields under it, such as "limit: 100/minute"`)
		case name == "" || name != printable.Text(name):
			p.fail(line, "a rule's name must be printable, and not empty")
		default:
			set.byName[name] = p.rule(name, line, entry.value)
			set.rules = append(set.rules, set.byName[name])
		}
	}
	if len(set.rules) == 0 && len(p.problems) == 0 {
		p.fail(root.Line, `the file is empty: it needs "rules:", and a rule under that`)
	}
	return set
}

func (p *parser) rule(name string, line int, n *yaml.Node) *Rule {
	fields := p.fields(n, "a rule", "key", "limit", "plans", "overrides", "allow", "deny", "shadow", "prefetch", "on_failure")
	r := &Rule{
		name:      name,
		line:      line,
		key:       p.key(fields["key"]),
		shadow:    p.flag(fields["shadow"], "shadow"),
		prefetch:  p.flag(fields["prefetch"], "prefetch"),
		onFailure: policies[p.choice(fields["on_failure"], "on_failure", "local", "open", "closed")],
	}
	clear(p.limits)
	p.callerParser = sync.OnceValue(r.key.f.Parser) // the program's key function is called only if the rule names a caller
	if fields["limit"] == nil {
		p.fail(line, fmt.Sprintf(`rule %q has no limit: give it one, or "limit: unlimited"`, name))
	} else {
		r.limit = p.limit(fields["limit"], r, false)
	}
	p.plans(fields["plans"], r)
	p.overrides(fields["overrides"], r)
	r.allow = p.callers(fields["allow"], "allow", r)
	r.deny = p.callers(fields["deny"], "deny", r)
	return r
}

var policies = map[string]core.FailurePolicy{"local": core.FailLocal, "open": core.FailOpen, "closed": core.FailClosed}

func (p *parser) flag(n *yaml.Node, field string) bool {
	return slices.Contains([]string{"true", "yes", "on"}, p.choice(n, field, "true", "false", "yes", "no", "on", "off"))
}

// choice returns one of the known words, or "" for a field that is absent.
func (p *parser) choice(n *yaml.Node, field string, known ...string) string {
	if n == nil {
		return ""
	}
	text, ok := p.text(n, field)
	word := strings.ToLower(text)
	if ok && !slices.Contains(known, word) {
		p.fail(n.Line, unknown(field+" value", text, known))
	}
	return word
}

// limit reads a limit of r, and returns nil after a problem. If secret is set, the problem leaves out the text.
func (p *parser) limit(n *yaml.Node, r *Rule, secret bool) *core.Limit {
	text, ok := p.text(n, "the limit")
	if !ok || p.limits[text] != nil {
		return p.limits[text]
	}
	limit, err := core.ParseLimit(text)
	if r.shadow {
		limit = limit.Shadow()
	}
	if r.prefetch {
		limit = limit.Prefetch()
	}
	switch err = cmp.Or(err, limit.Validate()); {
	case err == nil:
		p.limits[text] = &limit
	case secret:
		p.fail(n.Line, withhold(err.Error(), text))
	default:
		p.fail(n.Line, err.Error())
	}
	return p.limits[text]
}

func (p *parser) plans(n *yaml.Node, r *Rule) {
	for plan := range consume(p.pairs(n, "plans")) {
		if plan.name.Value == "" {
			p.fail(plan.name.Line, "a plan needs a name")
		} else if p.meant(n, plan.name, "a plan's name") {
			r.plans.add(plan.name.Value, plan.name.Line, p.limit(plan.value, r, false))
		}
	}
}

func (p *parser) overrides(n *yaml.Node, r *Rule) {
	for override := range consume(p.pairs(n, "overrides")) {
		if !p.meant(n, override.name, "an override's caller") {
			continue
		}
		line := override.name.Line
		limit := p.limit(override.value, r, r.key.secret)
		key, ok := p.caller(override.name.Value, line, r)
		if first, repeated := r.overrides.entries[key]; repeated {
			p.fail(line, fmt.Sprintf("duplicate override: line %d names the same caller", first.line))
		} else if ok {
			r.overrides.add(key, line, limit)
			r.overrides.alias(r.key.asWritten(override.name.Value), key)
		}
	}
}

// caller returns the key of a caller whom the file names.
func (p *parser) caller(text string, line int, r *Rule) (string, bool) {
	if r.key.global {
		p.fail(line, `under "key: global" all callers are one, so none can be named by key`)
		return "", false
	}
	key, err := p.callerParser()(text)
	if r.key.mayBeRenamed(text, err) {
		return r.key.asWritten(text), true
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
	for item := range consume(items(fields["ips"])) {
		if text, ok := p.listed(fields["ips"], item, "an entry of ips"); ok {
			if prefix, err := listedRange(text); err != nil {
				p.fail(item.Line, err.Error())
			} else {
				c.addRange(prefix)
			}
		}
	}
	for item := range consume(items(fields["keys"])) {
		if text, ok := p.listed(fields["keys"], item, "an entry of keys"); ok {
			if key, ok := p.caller(text, item.Line, r); ok {
				c.keys.add(key, item.Line, nil)
				c.keys.alias(r.key.asWritten(text), key)
			}
		}
	}
	return c
}
