package main

import (
	"context"
	"fmt"
	"slices"
)

func status(_ context.Context, f *lookup) error {
	r := f.report(f.counters, "counter in use")
	if f.refusals == nil {
		r.Notes.add("Recent refusals are unknown: reading their record needs the ACL right +scan.")
	} else {
		r.Refused = f.limits.record(*f.refusals, f.counters, maxRows)
	}
	if f.caller.kind == apiKeyCaller {
		r.Notes.add("It may be the key's address that is refused: try headgate status ADDRESS, or headgate top.")
	}
	return f.show(r, r.Caller+" has "+counted(int64(len(r.Counters)), "counter")+" in use:")
}

func reset(ctx context.Context, f *lookup) error {
	counters := f.counters
	if f.limits.only == "" && slices.ContainsFunc(counters, isQuota) {
		// A quota is usage that somebody may pay for, and clearing cannot be undone.
		counters = slices.DeleteFunc(slices.Clone(counters), isQuota)
		if len(counters) == 0 {
			return usage("this caller uses only quotas: to clear one, name it with --rule")
		}
		f.caller.notes.add("Quotas are kept: to clear one, name it with --rule.")
	}
	if err := f.inspector.Reset(ctx, counters...); err != nil {
		return fmt.Errorf("some counters may not be cleared: %w", err)
	}
	r := f.report(counters, "counter in use")
	if len(counters) > 0 {
		r.Cleared = true
		r.Notes = f.caller.notes
	}
	return f.show(r, "Cleared "+r.subject()+", which stood at:")
}
