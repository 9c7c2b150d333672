package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/headgate/headgate/core/inspect"
)

func adjust(ctx context.Context, s *session) error {
	by := s.opts.by
	counters, err := s.inUse(ctx)
	counters = slices.DeleteFunc(counters, func(c inspect.Counter) bool { return c.Used == 0 })
	if err == nil && len(counters) == 0 && by > 0 {
		counters, err = s.named(ctx)
	}
	if err != nil {
		return err
	}
	if len(counters) == 0 {
		s.noteWhyUnused(ctx)
		if by > 0 {
			s.note("To charge a counter that is not in use, pass its --limit.")
		}
		return s.showCounters(callerReport{}, nil, "present usage to adjust")
	}
	before := counters[0]
	switch {
	case len(counters) > 1:
		var choices []string
		for _, c := range counters {
			choices = append(choices, spell(c.Key)+" ("+shape(c)+")")
		}
		return usage("several counters match: " + strings.Join(choices, ", ") + "; pick one with --key, --plan or --limit")
	case isInFlight(before):
		return usage("a limit on requests in flight cannot be adjusted")
	case isBucket(before) && !known(&before):
		return usage("a token bucket cannot be adjusted without its limit: pass --limit, or --rules and any --plan")
	case before.Used == 0 && isQuota(before) && !before.Limit.IsAnchored() && !s.limits.fromFlag():
		// A period that is opened on the wrong calendar can run past the customer's billing date.
		return usage("this quota is not in use, and only the service knows its billing date: pass --limit with any anchor, " +
			"as in '1000/month anchored 2027-01-15'")
	case before.Used == 0:
		if err := s.checkShape(ctx); err != nil {
			return err
		}
	}
	after, err := s.inspector.Adjust(ctx, by, before)
	if err != nil {
		return fmt.Errorf("the counter may have been adjusted, so see its status before you try again: %w", err)
	}
	if -by > before.Used {
		s.note("A credit stops at 0: the rest is not kept for later.")
	}
	if by < 0 && after.LockedOut {
		s.note("The caller is still locked out: headgate unblock lifts that.")
	}
	title := fmt.Sprintf("Adjusted %s by %+d, from %s used to:", s.subject(counters), by, grouped(before.Used))
	return s.showCounters(callerReport{title: title}, []inspect.Counter{after}, "")
}
