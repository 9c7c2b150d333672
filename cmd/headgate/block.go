package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/core/inspect"
)

func block(ctx context.Context, f *lookup) error {
	counters, err := f.possible(ctx)
	if err != nil {
		return err
	}
	counters = slices.DeleteFunc(counters, func(c inspect.Counter) bool {
		why := f.whyNoBlock(c)
		if why != "" {
			f.caller.notes.add("Not blocked under " + spell(c.Name) + ": " + why + ".")
		}
		return why != ""
	})
	if err := f.checkShape(ctx, counters); err != nil {
		return err
	}
	f.noteGaps()
	counters, err = f.inspector.Block(ctx, f.opts.duration, counters...)
	if err != nil {
		return fmt.Errorf("some counters may not be blocked: %w", err)
	}
	r := f.report(counters, "counter to block")
	return f.show(r, "Blocked "+r.subject()+":")
}

// whyNoBlock says why a block on c would refuse nobody, as far as can be told.
func (f *lookup) whyNoBlock(c inspect.Counter) string {
	limits := f.limits.of(c.Name, c.Key)
	switch {
	case isInFlight(c):
		return "a limit on requests in flight takes no block"
	case slices.Contains(f.caller.exemptFrom, c.Name):
		return "the caller is on its allow list"
	case slices.ContainsFunc(limits, core.Limit.IsShadow):
		return "a shadow rule refuses nobody"
	case len(limits) > 0 && !slices.ContainsFunc(limits, func(l core.Limit) bool { return l.Kind() != 0 }):
		return "the caller is unlimited"
	default:
		return ""
	}
}

// noteGaps says where the caller may still get through.
func (f *lookup) noteGaps() {
	l, n := f.limits, &f.caller.notes
	if l.rules == nil && !l.fromFlag() {
		n.add("Only counters in use are blocked, and a shadow rule's refuses nobody. For every rule, pass --rules FILE, or --rule and --limit.")
	}
	if l.rules != nil && !slices.ContainsFunc(f.counters, func(c inspect.Counter) bool { return c.Used > 0 }) {
		n.add("This caller has no usage here, so a block holds only if the service has this prefix and these rules.")
	}
	for _, name := range l.names() {
		if key, ok := f.caller.keyByRule[name]; ok && slices.Contains(l.flagged(name, key), core.Unlimited()) {
			n.add("No block holds under " + spell(name) + " while the caller's plan or override is unlimited.")
		}
	}
	if f.caller.kind == addressCaller {
		n.add("A rule that counts users or API keys still admits those that it knows at this address.")
	}
}

// checkShape guards against a --limit with the wrong algorithm or period, whose counter no service would look at.
func (f *lookup) checkShape(ctx context.Context, counters []inspect.Counter) error {
	if !f.limits.fromFlag() || len(counters) == 0 {
		return nil
	}
	scan, stop := context.WithCancel(ctx)
	defer stop()
	matched, other := false, ""
	query := inspect.Query{Name: f.limits.only, Limits: f.limits.flagged}
	err := f.inspector.Scan(scan, query, func(c inspect.Counter) {
		switch {
		case c.Used == 0: // an earlier block proves nothing about the service
		case known(&c):
			matched = true
			stop()
		default:
			other = shape(c.Algorithm, c.Period)
		}
	})
	switch {
	case matched:
		return nil
	case err != nil:
		return err
	case other != "":
		return usage("nothing was changed: Redis counts " + spell(f.limits.only) + " as a " + other + ", and --limit must have that algorithm and period")
	}
	f.caller.notes.add("Unconfirmed: nobody is counted under this rule now. The change holds only if the service has this prefix, rule, algorithm and period.")
	return nil
}

func unblock(ctx context.Context, f *lookup) error {
	locked := slices.DeleteFunc(slices.Clone(f.counters), func(c inspect.Counter) bool { return !c.LockedOut })
	counters, err := f.inspector.Unblock(ctx, locked...)
	if err != nil {
		return fmt.Errorf("some counters may not be unblocked: %w", err)
	}
	r := f.report(counters, "block or lockout")
	return f.show(r, "Unblocked "+r.subject()+", now at:")
}
