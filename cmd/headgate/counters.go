package main

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/core/inspect"
)

// inUse returns the caller's counters that are in use or locked out. Only with --limit are they found without a scan.
func (s *session) inUse(ctx context.Context) (found []inspect.Counter, err error) {
	if s.limits.fromFlag() {
		found, err = s.named(ctx)
		return slices.DeleteFunc(found, func(c inspect.Counter) bool { return c.Used == 0 && !c.LockedOut }), err
	}
	err = s.inspector.Scan(ctx, s.query(), func(c inspect.Counter) { found = append(found, c) })
	return distinct(found), err
}

// named returns the counters, in use or not, that the flags say the caller's requests would count in.
func (s *session) named(ctx context.Context) ([]inspect.Counter, error) {
	var checks []core.Check
	add := func(name, key string) {
		for _, limit := range s.limits.of(name, key) {
			checks = append(checks, core.Check{Name: name, Key: key, Limit: limit})
		}
	}
	for name, key := range s.caller.keyByRule {
		add(name, key)
	}
	if s.limits.fromFlag() || s.opts.key != "" {
		for _, key := range s.caller.keys {
			add(s.limits.only, key)
		}
	}
	found, err := s.inspector.Read(ctx, checks...)
	return distinct(found), err
}

// distinct sorts counters, and keeps the first of those that come twice.
func distinct(counters []inspect.Counter) []inspect.Counter {
	slices.SortStableFunc(counters, func(a, b inspect.Counter) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.RedisKey, b.RedisKey))
	})
	return slices.CompactFunc(counters, func(a, b inspect.Counter) bool { return a.RedisKey == b.RedisKey })
}

// callerReport is a caller's counters: after a reset as they were, and after any other change as they are.
type callerReport struct {
	Caller   string   `json:"caller,omitempty"`
	Cleared  bool     `json:"cleared"`
	Counters []row    `json:"counters"`
	Refused  *record  `json:"refused,omitempty"`
	Notes    []string `json:"notes,omitempty"`

	title string
}

// showCounters completes r with the caller's counters, and shows it. If there are none, it says what the
// caller is lacking in place of r's title, and the command ends with errBad.
func (s *session) showCounters(r callerReport, counters []inspect.Counter, lacking string) error {
	r.Caller, r.Counters = s.caller.label, s.rows(counters)
	r.Notes = s.notes
	if len(counters) == 0 {
		r.title = "Nothing matched: " + cmp.Or(r.Caller, "this caller") + " has no " + lacking + " under this prefix."
	}
	return s.show(r, len(counters) > 0)
}

// subject is, for example, "2 counters of alice".
func (s *session) subject(counters []inspect.Counter) string {
	return counted(int64(len(counters)), "counter") + " of " + s.caller.label
}

// noteWhyUnused says why the caller may have no counter in use.
func (s *session) noteWhyUnused(ctx context.Context) {
	if closed, _ := s.closedPeriods(ctx); len(closed) > 0 { // after an error, the general hints will do
		for _, p := range closed {
			s.note("Their last " + p.Period + " of " + p.Rule + " closed at " + p.End.Format(time.RFC3339) + " with " + grouped(p.Used) +
				" used. A closed period cannot be changed, and headgate usage exports it.")
		}
		return
	}
	// An ID that Redis does not know may be an API key in the wrong place, so it is not repeated.
	maybeSecret := !s.caller.isAddress && !s.caller.isAPIKey && s.opts.key == ""
	if maybeSecret {
		s.caller.label = ""
	}
	if unknown := s.unknownRule(ctx); unknown != "" {
		s.note(unknown)
		return
	}
	if s.limits.fromFlag() {
		s.note("--limit must have the rule's own algorithm and period. Without it, any counter is found.")
	}
	if maybeSecret {
		s.note("For an API key, pass --api-key. For a joined key, give every part, as in 'alice|203.0.113.7'.")
	}
}

func (r callerReport) lines() []string {
	var rows [][]string
	for _, c := range r.Counters {
		var as string
		if c.Key != r.Caller {
			as = "as " + c.Key
		}
		rows = append(rows, []string{c.Rule, c.bar(0), c.usage(), c.state(), cmp.Or(c.Limit, c.shape), as})
	}
	lines := append([]string{r.title}, columns("  ", rows)...)
	if r.Refused != nil {
		lines = slices.Concat(lines, []string{""}, r.Refused.lines())
	}
	return lines
}
