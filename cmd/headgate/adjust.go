package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/core/inspect"
)

// amount is the value of --by. It is decimal, where pflag's own integers would read 010 as 8.
type amount int64

func (a *amount) String() string { return strconv.FormatInt(int64(*a), 10) }
func (a *amount) Type() string   { return "amount" }

func (a *amount) Set(text string) error {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n == 0 || n < -core.MaxCount || n > core.MaxCount {
		return usage("it must be a whole number from -10^15 to 10^15, and not 0")
	}
	*a = amount(n)
	return nil
}

func adjust(ctx context.Context, f *lookup) (err error) {
	by := int64(f.opts.by)
	counters := slices.DeleteFunc(slices.Clone(f.counters), func(c inspect.Counter) bool { return c.Used == 0 })
	if len(counters) == 0 && by > 0 {
		if counters, err = f.possible(ctx); err != nil {
			return err
		}
		f.caller.notes.add("A counter that is not in use needs its limit: from --rules, or --limit.")
	}
	if len(counters) == 0 {
		return f.show(f.report(nil, "usage to adjust"), "")
	}
	before := counters[0]
	switch {
	case len(counters) > 1:
		var choices []string
		for _, c := range counters {
			choices = append(choices, spell(c.Key)+" ("+shape(c.Algorithm, c.Period)+")")
		}
		return usage("several counters match: " + strings.Join(choices, ", ") + "; pick one with --key, --plan or --limit")
	case isInFlight(before):
		return usage("a limit on requests in flight cannot be adjusted")
	case !known(&before) && (isBucket(before) || before.Used == 0):
		return usage("this counter cannot be adjusted without its limit: pass --limit, or --rules and any --plan")
	case before.Used == 0 && before.Limit.Kind() == core.KindQuota && !before.Limit.IsAnchored() && !f.limits.fromFlag():
		// A period that is opened on the wrong calendar can run past the customer's billing date.
		return usage("this quota is not in use, and only the service knows its billing date: pass --limit with any anchor, " +
			"as in '1000/month anchored 2027-01-15'")
	}
	f.caller.notes = nil // those so far are about finding the counter
	if before.Used == 0 {
		if err := f.checkShape(ctx, counters); err != nil {
			return err
		}
	}
	after, err := f.inspector.Adjust(ctx, by, before)
	if err != nil {
		return fmt.Errorf("the counter may have been adjusted, so see its status before you try again: %w", err)
	}
	r := f.report([]inspect.Counter{after}, "")
	r.Notes = f.caller.notes
	if -by > before.Used {
		r.Notes.add("A credit stops at 0: the rest is not kept for later.")
	}
	return f.show(r, fmt.Sprintf("Adjusted %s by %+d, from %s used to:", r.subject(), by, grouped(before.Used)))
}
