package main

import (
	"fmt"
	"slices"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/core/inspect"
	"github.com/headgate/headgate/rulesfile"
)

// limits is what the flags tell of the rules, since Redis holds only usage.
type limits struct {
	only  string // a rule's name, or "" for all
	plan  string
	rules map[string]*rulesfile.Rule
	given core.Limit // from --limit
}

func limitsFrom(opts *options) (*limits, error) {
	l := &limits{only: unspell(opts.rule), plan: opts.plan}
	switch {
	case opts.limit != "" && opts.rules != "":
		return nil, usage("pass --rules or --limit, not both")
	case opts.limit != "" && opts.rule == "":
		return nil, usage("--limit needs --rule, the name of its rule")
	case opts.plan != "" && opts.rules == "":
		return nil, usage("--plan needs --rules")
	case opts.limit != "":
		return l, l.parse(opts.limit)
	case opts.rules != "":
		return l, l.read(opts.rules)
	}
	return l, nil
}

func (l *limits) parse(text string) error {
	if err := l.given.UnmarshalText([]byte(text)); err != nil {
		return exitError{exitUsage, fmt.Errorf("--limit: %w", err)}
	}
	return nil
}

func (l *limits) read(path string) error {
	set, err := rulesfile.Read(path)
	if err != nil {
		return exitError{exitBad, err}
	}
	if l.only != "" {
		if _, err := set.Rule(l.only); err != nil {
			return exitError{exitUsage, err}
		}
	}
	l.rules = map[string]*rulesfile.Rule{}
	planned := l.plan == "" || l.plan == basePlan
	for _, rule := range set.Rules() {
		l.rules[rule.Name()] = rule
		planned = planned || slices.Contains(rule.Plans(), l.plan)
	}
	if !planned {
		return usage("no rule has the plan " + spell(l.plan) + "; for callers on no plan, pass --plan " + basePlan)
	}
	return nil
}

// basePlan names the rules' own limits, as any plan does that they do not list.
const basePlan = "none"

func (l *limits) fromFlag() bool { return l.given != core.Limit{} }

// of returns the limits that a caller may be under: only the service knows their plan.
func (l *limits) of(name, key string) []core.Limit {
	if l.fromFlag() {
		return []core.Limit{l.given}
	}
	rule := l.rules[name]
	if rule == nil {
		return nil
	}
	candidates := []core.Limit{rule.LimitOf(key, l.plan)}
	if l.plan == "" {
		for _, plan := range rule.Plans() {
			candidates = append(candidates, rule.LimitOf(key, plan))
		}
	}
	return candidates
}

// whyUnknown says why a counter has no limit, and what to do about it.
func (l *limits) whyUnknown(c *inspect.Counter) string {
	switch rule := l.rules[c.Name]; {
	case l.rules == nil && !l.fromFlag():
		return "Redis does not hold the limits: pass --rules FILE, or --rule and --limit, to see them."
	case l.fromFlag():
		return "A counter with another algorithm or period than --limit has no limit here."
	case rule == nil:
		return "The rules file has no rule " + spell(c.Name) + "."
	case l.plan == "" && len(rule.Plans()) > 0:
		return "The limit of " + spell(c.Name) + " depends on the caller's plan: pass --plan NAME, or --plan " + basePlan + "."
	default:
		return "The rules file gives " + spell(c.Name) + " another algorithm or period than a counter in Redis has."
	}
}
