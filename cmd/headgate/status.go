package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/headgate/headgate/core/inspect"
)

func status(ctx context.Context, s *session) error {
	var r callerReport
	var counters []inspect.Counter
	refusals, err := s.inspector.ScanWithRefusals(ctx, s.query(), func(c inspect.Counter) { counters = append(counters, c) })
	if redis.IsPermissionError(err) && s.limits.fromFlag() {
		s.note("Recent refusals are unknown: reading their record needs the ACL right +scan.")
		counters, err = s.inUse(ctx)
	} else {
		r.Refused = newRecord(refusals, maxRows)
	}
	if err != nil {
		return err
	}
	counters = distinct(counters)
	s.limits.confirm(refusals)
	s.noteUnknownLimits(counters)
	if len(counters) == 0 && len(refusals.Callers) == 0 {
		s.noteWhyUnused(ctx)
	}
	if s.caller.isAPIKey {
		s.note("It may be the key's address that is refused: try headgate status ADDRESS, or headgate top.")
	}
	r.title = s.caller.label + " has " + counted(int64(len(counters)), "counter") + " in use:"
	return s.showCounters(r, counters, "counter in use")
}

func reset(ctx context.Context, s *session) error {
	counters, err := s.inUse(ctx)
	if err != nil {
		return err
	}
	if len(counters) == 0 {
		s.noteWhyUnused(ctx)
	}
	if s.limits.only == "" && slices.ContainsFunc(counters, isQuota) {
		// A quota is usage that somebody may pay for, and clearing cannot be undone.
		counters = slices.DeleteFunc(counters, isQuota)
		if len(counters) == 0 {
			return usage("this caller uses only quotas: to clear one, name it with --rule")
		}
		s.note("Quotas are kept: to clear one, name it with --rule.")
	}
	if err := s.inspector.Reset(ctx, counters...); err != nil {
		return fmt.Errorf("some counters may not be cleared: %w", err)
	}
	r := callerReport{Cleared: len(counters) > 0, title: "Cleared " + s.subject(counters) + ", which stood at:"}
	return s.showCounters(r, counters, "counter in use")
}
