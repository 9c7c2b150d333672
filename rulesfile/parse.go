package rulesfile

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/internal/clientip"
	"github.com/headgate/headgate/internal/printable"
	"github.com/headgate/headgate/keyfunc"
)

// A parser turns a tree into rules, and carries on past a problem so as to report them all.
type parser struct {
	funcs    map[string]keyfunc.Func // nil accepts any name
	limits   map[string]allowance    // by their text, which long lists repeat
	problems []Problem
}

func parse(path string, data []byte, funcs map[string]keyfunc.Func) (*Set, error) {
	text, problems := decode(data)
	if len(problems) > 0 {
		return nil, &Error{path, problems}
	}
	root, problem := readTree(text)
	if problem != nil {
		return nil, &Error{path, []Problem{*problem}}
	}
	p := &parser{funcs: funcs, limits: map[string]allowance{}}
	set := p.set(root)
	if len(p.problems) > 0 {
		return nil, newError(path, p.problems)
	}
	return set, nil
}

func (p *parser) fail(line int, cause string) {
	p.problems = append(p.problems, Problem{line, printable.Text(cause)})
}

// pairs returns a mapping's entries without repeats. A heading with nothing under it is an empty mapping.
func (p *parser) pairs(n node, what string) []pair {
	if n.shape != mapping && n.shape != absent {
		p.fail(n.line, what+` must hold "name: value" lines`)
	}
	first := make(map[string]int, len(n.pairs))
	return slices.DeleteFunc(n.pairs, func(entry pair) bool {
		line, repeated := first[entry.name]
		if repeated {
			p.fail(entry.line, fmt.Sprintf("duplicate entry in %s: it is also on line %d", what, line))
		} else {
			first[entry.name] = entry.line
		}
		return repeated
	})
}

func (p *parser) fields(n node, what string, known ...string) map[string]node {
	fields := map[string]node{}
	for _, entry := range p.pairs(n, what) {
		if slices.Contains(known, entry.name) {
			fields[entry.name] = entry.value
		} else {
			p.fail(entry.line, unknown("field", entry.name, known))
		}
	}
	return fields
}

func (p *parser) text(n node, what string) (string, bool) {
	switch {
	case n.shape == list || n.shape == mapping:
		p.fail(n.line, what+" must be a single value")
	case strings.TrimSpace(n.text) == "":
		p.fail(n.line, what+" has no value")
	default:
		return n.text, true
	}
	return "", false
}

// items returns a list's entries. A single value is a list of one.
func items(n node) []node {
	if n.shape == scalar || n.shape == mapping {
		return []node{n}
	}
	return n.items
}

func (p *parser) set(root node) *Set {
	set := &Set{byName: map[string]*Rule{}}
	for _, entry := range p.pairs(p.fields(root, "the file", "rules")["rules"], "rules") {
		switch {
		case entry.value.shape != mapping:
			p.fail(entry.line, "the rule"+mention(entry.name)+` needs fields under it, such as "limit: 100/minute"`)
		case entry.name == "" || entry.name != printable.Text(entry.name):
			p.fail(entry.line, "a rule's name must be printable, and not empty")
		default:
			rule := p.rule(entry)
			set.rules, set.byName[rule.name] = append(set.rules, rule), rule
		}
	}
	if len(set.rules) == 0 && len(p.problems) == 0 {
		p.fail(root.line, `the file is empty: it needs "rules:", and a rule under that`)
	}
	return set
}

func (p *parser) rule(entry pair) *Rule {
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
		r.limit = p.limit(n, r, false)
	} else {
		p.fail(entry.line, fmt.Sprintf(`rule %q has no limit: give it one, or "limit: unlimited"`, r.name))
	}
	for _, plan := range p.pairs(fields["plans"], "plans") {
		if plan.name == "" {
			p.fail(plan.line, "a plan needs a name")
		}
		r.plans.add(plan.name, plan.line, p.limit(plan.value, r, false))
	}
	p.overrides(fields["overrides"], r)
	r.allow, r.deny = p.callers(fields["allow"], "allow", r), p.callers(fields["deny"], "deny", r)
	return r
}

var policies = map[string]core.FailurePolicy{"local": core.FailLocal, "open": core.FailOpen, "closed": core.FailClosed}

func (p *parser) flag(n node, field string) bool {
	return slices.Contains([]string{"true", "yes", "on"}, p.choice(n, field, "true", "false", "yes", "no", "on", "off"))
}

func (p *parser) choice(n node, field string, known ...string) string {
	text, ok := p.text(n, field)
	word := strings.ToLower(text)
	if ok && !slices.Contains(known, word) {
		p.fail(n.line, unknown(field+" value", text, known))
	}
	return word
}

// limit reads a limit of r. If secret is set, an error leaves out the text.
func (p *parser) limit(n node, r *Rule, secret bool) allowance {
	if n.text == "~" || strings.EqualFold(n.text, "null") {
		n.text = ""
	}
	text, ok := p.text(n, "the limit")
	if !ok {
		return allowance{}
	}
	a, seen := p.limits[text]
	if !seen {
		limit, err := core.ParseLimit(text)
		if err != nil {
			cause := err.Error()
			if secret {
				cause = withhold(cause, text)
			}
			p.fail(n.line, cause)
			return allowance{}
		}
		a = newAllowance(limit)
		p.limits[text] = a
	}
	if r.shadow {
		a.limit = a.limit.Shadow()
	}
	if r.prefetch {
		a.limit = a.limit.Prefetch()
	}
	if err := a.limit.Validate(); err != nil {
		p.fail(n.line, err.Error())
	}
	return a
}

func (p *parser) overrides(n node, r *Rule) {
	for _, entry := range p.pairs(n, "overrides") {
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

func (p *parser) callers(n node, what string, r *Rule) (c callers) {
	if n.shape == list || n.shape == scalar {
		p.fail(n.line, what+` takes "ips:" for addresses and ranges, and "keys:" for callers' keys, each with a list`)
		return c
	}
	fields := p.fields(n, what, "ips", "keys")
	for _, item := range items(fields["ips"]) {
		if text, ok := p.text(item, "an entry of ips"); ok {
			if prefix, err := listedRange(text); err != nil {
				p.fail(item.line, err.Error())
			} else {
				c.addRange(prefix)
			}
		}
	}
	for _, item := range items(fields["keys"]) {
		if text, ok := p.text(item, "an entry of keys"); ok {
			if key, ok := p.caller(text, item.line, r); ok {
				c.keys.add(key, item.line, allowance{})
			}
		}
	}
	return c
}
