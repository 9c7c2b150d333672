package main

import (
	"fmt"
	"slices"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/core/inspect"
	"github.com/headgate/headgate/rulesfile"
)

// limits is what the flags tell of the rules, since a counter holds only usage.
type limits struct {
	only      string // a rule's name, or "" for all
	plan      string
	rules     map[string]*rulesfile.Rule // those of --rules that the command is about
	given     core.Limit                 // from --limit
	oneCaller bool                       // the flags are about one caller, and not about all alike
	confirmed map[string]bool            // the Redis keys of counters whose refusals bear out --plan
}

// basePlan names the rules' own limits, as any plan does that they do not list.
const basePlan = "none"

func limitsFrom(opts *options) (limits, error) {
	l := limits{only: unspell(opts.rule), plan: opts.plan}
	if opts.limit != "" {
		if err := l.given.UnmarshalText([]byte(opts.limit)); err != nil {
			return l, exitError{exitUsage, fmt.Errorf("--limit: %w", err)}
		}
	}
	if opts.rules == "" {
		return l, nil
	}
	set, err := rulesfile.Read(opts.rules)
	if err != nil {
		return l, exitError{exitBad, err}
	}
	if _, err := set.Rule(l.only); err != nil && l.only != "" {
		return l, exitError{exitUsage, err}
	}
	l.rules = map[string]*rulesfile.Rule{}
	plans := []string{"", basePlan}
	for _, rule := range set.Rules() {
		plans = append(plans, rule.Plans()...)
		if l.only == "" || l.only == rule.Name() {
			l.rules[rule.Name()] = rule
		}
	}
	if !slices.Contains(plans, l.plan) {
		return l, usage("no rule has the plan " + spell(l.plan) + "; for callers on no plan, pass --plan " + basePlan)
	}
	return l, nil
}

func (l *limits) fromFlag() bool { return l.given != core.Limit{} }

// of returns the limits that a caller may be under. There can be several, since only the service knows their plan.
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

// isFull reports whether c is known to have no room under the caller's own limit.
func (l *limits) isFull(c *inspect.Counter) bool {
	if !known(c) || c.Used < c.Capacity {
		return false
	}
	if l.confirmed[c.RedisKey] {
		return true
	}
	if l.fromFlag() {
		return l.oneCaller || c.Used == c.Capacity // usage beyond a limit suggests that this caller has a larger one
	}
	rule := l.rules[c.Name]
	differs := func(plan string) bool { return rule.LimitOf(c.Key, plan) != rule.LimitOf(c.Key, "") }
	return (l.oneCaller && l.plan != "" && l.plan != basePlan) || !slices.ContainsFunc(rule.Plans(), differs)
}

// confirm finds the callers who were refused under the present limit of --plan, and have had no room since.
// A refusal alone proves nothing about the present, since its limit may have been raised.
func (l *limits) confirm(refusals inspect.Refusals) {
	l.confirmed = map[string]bool{}
	for _, r := range refusals.Callers {
		if l.plan != "" && l.rules[r.Name] != nil && staysFull(&r) {
			l.confirmed[r.RedisKey] = sameAllowance(r.Limit, l.rules[r.Name].LimitOf(r.Key, l.plan))
		}
	}
}

// sameAllowance ignores a quota's billing date, which the service adds to the limit in the file.
func sameAllowance(a, b core.Limit) bool {
	countA, periodA := a.Rate()
	countB, periodB := b.Rate()
	return a.Kind() == b.Kind() && a.Capacity() == b.Capacity() && countA == countB && periodA == periodB
}

// whyUnknown says why a counter has no limit, and what to do about it.
func (l *limits) whyUnknown(c *inspect.Counter) string {
	switch rule := l.rules[c.Name]; {
	case l.rules == nil && !l.fromFlag():
		return "Redis does not hold the present limits. To see them, pass --rules FILE, or --rule and --limit."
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
