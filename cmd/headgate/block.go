package main

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/core/inspect"
)

func block(ctx context.Context, s *session) error {
	used, err := s.inUse(ctx)
	if err != nil {
		return err
	}
	named, err := s.named(ctx)
	if err != nil {
		return err
	}
	var counters []inspect.Counter
	for _, c := range distinct(slices.Concat(used, named)) {
		if why := s.whyNoBlock(c); why != "" {
			s.note("Not blocked under " + spell(c.Name) + ": " + why + ".")
		} else {
			counters = append(counters, c)
		}
	}
	if len(used) == 0 && len(counters) == 0 {
		s.noteWhyUnused(ctx)
	} else if err := s.checkShape(ctx); err != nil {
		return err
	}
	s.noteGaps(used)
	counters, err = s.inspector.Block(ctx, s.opts.duration, counters...)
	if err != nil {
		return fmt.Errorf("some counters may not be blocked: %w", err)
	}
	title := "Blocked " + s.subject(counters) + " for " + wait(seconds(s.opts.duration)) + ":"
	return s.showCounters(callerReport{title: title}, counters, "counter to block")
}

// whyNoBlock says why a block on c would refuse nobody, as far as can be told.
func (s *session) whyNoBlock(c inspect.Counter) string {
	limits := s.limits.of(c.Name, c.Key)
	switch {
	case isInFlight(c):
		return "a limit on requests in flight takes no block"
	case slices.Contains(s.caller.exemptFrom, c.Name):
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
func (s *session) noteGaps(used []inspect.Counter) {
	l := &s.limits
	if l.rules == nil && !l.fromFlag() {
		s.note("Only counters in use are blocked, and a shadow rule's refuses nobody. For every rule, pass --rules FILE, or --rule and --limit.")
	}
	if l.rules != nil && !slices.ContainsFunc(used, func(c inspect.Counter) bool { return c.Used > 0 }) {
		s.note("This caller has no usage here, so a block holds only if the service has this prefix and these rules.")
	}
	for _, name := range slices.Sorted(maps.Keys(s.caller.keyByRule)) {
		if slices.Contains(l.of(name, s.caller.keyByRule[name]), core.Unlimited()) {
			s.note("No block holds under " + spell(name) + " while the caller's plan or override is unlimited.")
		}
	}
	if s.caller.isAddress {
		s.note("Under a rule that counts users or API keys, the block holds only for those at this address whom it does not know.")
	}
}

// checkShape guards against a --limit with the wrong algorithm or period, whose counter no service would look at.
func (s *session) checkShape(ctx context.Context) error {
	if !s.limits.fromFlag() {
		return nil
	}
	scan, stop := context.WithCancel(ctx)
	defer stop()
	matched, other := false, ""
	query := inspect.Query{Name: s.limits.only, Limits: s.limits.of}
	err := s.inspector.Scan(scan, query, func(c inspect.Counter) {
		switch {
		case c.Used == 0: // an earlier block proves nothing about the service
		case known(&c):
			matched = true
			stop()
		default:
			other = shape(c)
		}
	})
	switch {
	case matched:
		return nil
	case err != nil:
		return err
	case other != "":
		return usage("nothing was changed: Redis counts " + spell(s.limits.only) + " as a " + other + ", and --limit must have that algorithm and period")
	}
	s.note("Unconfirmed: nobody is counted under this rule now. The change holds only if the service has this prefix, rule, algorithm and period.")
	s.note(s.unknownRule(ctx))
	return nil
}

func unblock(ctx context.Context, s *session) error {
	counters, err := s.inUse(ctx)
	if err != nil {
		return err
	}
	if len(counters) == 0 {
		s.noteWhyUnused(ctx)
	}
	counters, err = s.inspector.Unblock(ctx, slices.DeleteFunc(counters, func(c inspect.Counter) bool { return !c.LockedOut })...)
	if err != nil {
		return fmt.Errorf("some counters may not be unblocked: %w", err)
	}
	return s.showCounters(callerReport{title: "Unblocked " + s.subject(counters) + ", now at:"}, counters, "block or lockout")
}
