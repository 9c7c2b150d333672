package core

import (
	"time"

	"github.com/headgate/headgate/core/internal/algo"
)

// Period is a unit of the calendar.
type Period uint8

// The periods. Without an anchor, a Week starts on Monday.
const (
	Minute = Period(algo.Minute)
	Hour   = Period(algo.Hour)
	Day    = Period(algo.Day)
	Week   = Period(algo.Week)
	Month  = Period(algo.Month)
	Year   = Period(algo.Year)
)

var periodNames = [...]string{Minute: "minute", Hour: "hour", Day: "day", Week: "week", Month: "month", Year: "year"}

// Quota allows n in each calendar period, in UTC unless [Limit.In] says
// otherwise. The store's clock picks the period.
//
// Usage survives a change of n, zone or anchor. After a change of zone or anchor, it counts until
// the new boundary that is nearest to the old end.
func Quota(n int64, per Period) Limit {
	if per < Minute || per > Year {
		return invalid("period %d is none of core.Minute, Hour, Day, Week, Month and Year", int64(per))
	}
	l := newLimit(algo.Quota, n, duration(algo.Unit(per).Span()))
	l.spec.Calendar.Unit = algo.Unit(per)
	return l
}

// WithOverage makes a [Quota] admit n more than its count, as a plan does that bills for the excess.
// A decision's Limit and Remaining stay the plan's, and its Used counts on.
func (l Limit) WithOverage(n int64) Limit {
	switch {
	case l.spec.Kind != algo.Quota:
		return l.lacks("only a quota has an overage")
	case n < 0 || n > MaxCount-l.spec.N:
		return invalid("the overage is %d, and must be from 0 to 10^15 less the count", n)
	}
	l.spec.Cap = l.spec.N + n
	return l
}

// In makes a [Quota]'s periods follow the clocks of a time zone, daylight saving included.
func (l Limit) In(zone *time.Location) Limit {
	if l.spec.Kind != algo.Quota {
		return l.lacks("only a quota has a time zone")
	}
	if zone == nil {
		return Limit{problem: "the time zone is nil"}
	}
	l.spec.Calendar.Zone = sharedZone(zone)
	return l
}

// AnchoredAt makes a [Quota]'s periods start on the day and at the time of t, as
// read in the quota's zone. A month that lacks that day starts one on its last day.
func (l Limit) AnchoredAt(t time.Time) Limit {
	if l.spec.Kind != algo.Quota {
		return l.lacks("only a quota has an anchor")
	}
	if year := t.UTC().Year(); year < 1900 || year > 9999 {
		return invalid("the anchor is in the year %d, and must be from 1900 to 9999", int64(year))
	}
	l.spec.Calendar.Anchored, l.spec.Calendar.Anchor = true, t.UnixMicro()
	return l
}

// IsAnchored reports whether the limit is a [Quota] with an anchor.
func (l Limit) IsAnchored() bool { return l.spec.Calendar.Anchored }

// PeriodAt returns the start and end of the [Quota]'s period that holds t, in
// the quota's zone. For any other limit, both are zero.
func (l Limit) PeriodAt(t time.Time) (start, end time.Time) {
	if l.spec.Kind != algo.Quota {
		return start, end
	}
	calendar := l.spec.Calendar
	from, until := calendar.Bounds(t.UnixMicro())
	return time.UnixMicro(from).In(calendar.Location()), time.UnixMicro(until).In(calendar.Location())
}
