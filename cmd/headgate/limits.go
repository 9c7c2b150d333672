package main

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/core/inspect"
	"github.com/headgate/headgate/rulesfile"
)

// limits is what the flags and the record of refusals tell of the rules, since a counter holds only usage.
type limits struct {
	only      string // a rule's name, or "" for all
	plan      string
	rules     map[string]*rulesfile.Rule
	given     core.Limit // from --limit
	oneCaller bool       // the flags are about one caller, and not about all alike
	refusals  map[ruleAndKey][]inspect.Refusal
}

type ruleAndKey struct{ name, key string }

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

// names returns the rules of the file that the command is about.
func (l *limits) names() []string {
	if l.rules != nil && l.only != "" {
		return []string{l.only}
	}
	return slices.Sorted(maps.Keys(l.rules))
}

// learn takes the limits that the services applied.
func (l *limits) learn(refusals inspect.Refusals) {
	l.refusals = map[ruleAndKey][]inspect.Refusal{}
	for _, r := range refusals.Callers {
		id := ruleAndKey{r.Name, r.Key}
		l.refusals[id] = append(l.refusals[id], r)
	}
}

// of returns the limits that a caller may be under. A recorded limit may have been changed since, so it
// gives way to flags that are certain, and only to those.
func (l *limits) of(name, key string) []core.Limit {
	candidates := l.flagged(name, key)
	for _, r := range l.refusals[ruleAndKey{name, key}] {
		sameCounter := func(limit core.Limit) bool {
			_, period := limit.Rate()
			_, recorded := r.Limit.Rate()
			return limit.Kind() == r.Limit.Kind() && period == recorded
		}
		if r.Limit == (core.Limit{}) || (l.certain(name, key) && slices.ContainsFunc(candidates, sameCounter)) {
			continue
		}
		candidates = append(slices.DeleteFunc(candidates, sameCounter), r.Limit)
	}
	return candidates
}

// certain reports whether the flags give this caller's own limit, and not a guess at their plan.
func (l *limits) certain(name, key string) bool {
	rule := l.rules[name]
	if rule == nil {
		return l.oneCaller && l.fromFlag()
	}
	differs := func(plan string) bool { return rule.LimitOf(key, plan) != rule.LimitOf(key, "") }
	return (l.oneCaller && l.plan != "" && l.plan != basePlan) || !slices.ContainsFunc(rule.Plans(), differs)
}

// justRefused is how long a refusal vouches for its limit. A service takes about a second to record one.
const justRefused = 5 * time.Second

// applies reports whether the limit of a full counter can be taken for the caller's own.
// Usage beyond a limit suggests that the service has a larger one.
func (l *limits) applies(c *inspect.Counter) bool {
	if l.certain(c.Name, c.Key) && slices.Contains(l.flagged(c.Name, c.Key), c.Limit) {
		return true
	}
	for _, r := range l.refusals[ruleAndKey{c.Name, c.Key}] {
		if r.Limit == c.Limit {
			return c.Used == c.Capacity || r.LastAgo < justRefused
		}
	}
	return l.fromFlag() && c.Used == c.Capacity
}

// flagged returns the limits that the flags allow for: only the service knows a caller's plan.
func (l *limits) flagged(name, key string) []core.Limit {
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
		return "Only a recent refusal shows a limit. For the others, pass --rules FILE, or --rule and --limit."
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
