package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/core/inspect"
)

// callerReport is a caller's counters: after a reset, as they were.
type callerReport struct {
	Caller   string `json:"caller,omitempty"`
	Cleared  bool   `json:"cleared"`
	Counters []row  `json:"counters"`
	Notes    notes  `json:"notes,omitempty"`
}

func status(ctx context.Context, con console, opts *options) error {
	return onCaller(ctx, con, opts, false)
}

func reset(ctx context.Context, con console, opts *options) error {
	return onCaller(ctx, con, opts, true)
}

func onCaller(ctx context.Context, con console, opts *options, clearing bool) error {
	l, err := limitsFrom(opts)
	if err != nil {
		return err
	}
	who, err := callerFrom(ctx, con, opts, l)
	if err != nil {
		return err
	}
	inspector, disconnect, err := connect(ctx, con, opts)
	if err != nil {
		return err
	}
	defer disconnect()
	counters, err := find(ctx, con, inspector, who, l)
	if err != nil {
		return err
	}

	if clearing && l.only == "" {
		// A quota is usage that somebody may pay for, and clearing cannot be undone.
		all := len(counters)
		counters = slices.DeleteFunc(counters, func(c inspect.Counter) bool { return c.Algorithm == "quota" })
		switch {
		case len(counters) == all:
		case len(counters) == 0:
			return usage("this caller uses only quotas: to clear one, name it with --rule")
		default:
			who.lists.add("Quotas are kept: to clear one, name it with --rule.")
		}
	}

	r := callerReport{Caller: who.label, Notes: who.lists}
	r.Counters = l.rows(counters, &r.Notes)
	switch {
	case len(counters) == 0:
		if l.fromFlag() {
			r.Notes.add("--limit must have the rule's own algorithm and period. Without it, any counter is found.")
		}
		if who.plain {
			r.Caller = "" // it may be a secret, given in the wrong place
			r.Notes.add("For an API key, pass --api-key. For a joined key, give every part, as in 'alice|203.0.113.7'.")
		}
	case clearing:
		if err := inspector.Reset(ctx, counters...); err != nil {
			return fmt.Errorf("some counters may not be cleared: %w", err)
		}
		r.Cleared, r.Notes = true, who.lists
	}
	return con.verdict(opts, r, len(counters) > 0)
}

// find returns the caller's counters that are in use. Only with --limit are their names known without a scan.
func find(ctx context.Context, con console, inspector *inspect.Inspector, who *caller, l *limits) (found []inspect.Counter, err error) {
	if l.fromFlag() {
		var checks []core.Check
		for _, key := range who.keys {
			checks = append(checks, core.Check{Name: l.only, Key: key, Limit: l.given})
		}
		found, err = inspector.Read(ctx, checks...)
		found = slices.DeleteFunc(found, func(c inspect.Counter) bool { return c.Used == 0 && !c.LockedOut })
	} else {
		step, done := progress(con.stderr)
		defer done()
		query := inspect.Query{Name: l.only, Keys: who.keys, Limits: l.of, Progress: step}
		err = inspector.Scan(ctx, query, func(c inspect.Counter) { found = append(found, c) })
	}
	slices.SortFunc(found, func(a, b inspect.Counter) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.RedisKey, b.RedisKey))
	})
	return slices.CompactFunc(found, func(a, b inspect.Counter) bool { return a.RedisKey == b.RedisKey }), err
}

func (r callerReport) lines() []string {
	title := r.Caller + " has " + counted(int64(len(r.Counters)), "counter") + " in use:"
	if r.Cleared {
		title = "Cleared " + counted(int64(len(r.Counters)), "counter") + " of " + r.Caller + ", which stood at:"
	} else if len(r.Counters) == 0 {
		title = "Nothing matched: " + cmp.Or(r.Caller, "this caller") + " has no counter in use under this prefix."
	}
	var rows [][]string
	for _, c := range r.Counters {
		var as string
		if c.Key != r.Caller {
			as = "as " + c.Key
		}
		rows = append(rows, []string{c.Rule, c.bar(0), c.usage(), c.state(), cmp.Or(c.Limit, c.shape), as})
	}
	return r.Notes.after(append([]string{title}, columns("  ", rows)...))
}
