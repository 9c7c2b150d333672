package algo

import "time"

// Unit is the length of a calendar period.
type Unit uint8

// The calendar units.
const (
	Minute Unit = iota + 1
	Hour
	Day
	Week
	Month
	Year
)

// Span is the longest that a period of this unit is, daylight saving aside.
func (u Unit) Span() int64 {
	return [...]int64{0, 60 * Second, 3600 * Second, day, 7 * day, 31 * day, 366 * day}[u]
}

// Calendar divides time into periods. In the zero Calendar every instant is a boundary, so a quota ends just when its state says.
type Calendar struct {
	Unit     Unit
	Anchored bool
	Anchor   int64          // an instant at which a period starts
	Zone     *time.Location // nil is UTC
}

// Location is the calendar's time zone.
func (c Calendar) Location() *time.Location {
	if c.Zone == nil {
		return time.UTC
	}
	return c.Zone
}

// Bounds returns the period that holds now: from <= now < until.
func (c Calendar) Bounds(now int64) (from, until int64) {
	if c.Unit == 0 {
		return now, now + 1
	}
	t := time.UnixMicro(now).In(c.Location())
	if c.Unit <= Hour {
		return c.clockBounds(t)
	}
	anchor := time.Date(2001, time.January, 1, 0, 0, 0, 0, time.UTC) // a Monday
	if c.Anchored {
		anchor = wall(time.UnixMicro(c.Anchor).In(t.Location()))
	}
	// Guess the period's number, then step to the right one.
	n := int((wall(t).UnixMicro() - anchor.UnixMicro()) / c.Unit.Span())
	if c.Unit >= Month {
		n = t.Year() - anchor.Year()
	}
	if c.Unit == Month {
		n = 12*n + int(t.Month()-anchor.Month())
	}
	from, until = c.boundary(anchor, n), c.boundary(anchor, n+1)
	for ; now < from; n-- {
		from, until = c.boundary(anchor, n-1), from
	}
	for ; now >= until; n++ {
		from, until = until, c.boundary(anchor, n+2)
	}
	return from, until
}

// Nearest returns the boundary that is nearest to t, or of two the later.
func (c Calendar) Nearest(t int64) int64 {
	from, until := c.Bounds(t)
	if t-from < until-t {
		return from
	}
	return until
}

// clockBounds serves minutes and hours, which daylight saving does not stretch.
func (c Calendar) clockBounds(t time.Time) (from, until int64) {
	now, span := t.UnixMicro(), c.Unit.Span()
	offset := func(t time.Time) int64 {
		_, seconds := t.Zone()
		return int64(seconds) * Second
	}
	phase := c.Anchor
	if !c.Anchored {
		phase = -offset(t)
	}
	from = now - ((now-phase)%span+span)%span
	until = from + span
	if c.Anchored || c.Zone == nil {
		return from, until
	}
	// Some zones shift by half an hour, which cuts an hour in two.
	start, end := t.ZoneBounds()
	if offset(time.UnixMicro(from).In(c.Zone)) != -phase {
		from = start.UnixMicro()
	}
	if offset(time.UnixMicro(until-1).In(c.Zone)) != -phase {
		until = end.UnixMicro()
	}
	return from, until
}

// boundary is the start of the nth period after anchor, which is a wall-clock reading.
func (c Calendar) boundary(anchor time.Time, n int) int64 {
	if c.Unit <= Week {
		return c.instant(time.UnixMicro(anchor.UnixMicro() + int64(n)*c.Unit.Span()).UTC())
	}
	if c.Unit == Year {
		n *= 12
	}
	t := anchor.AddDate(0, n, 0)
	if d := t.Day(); d != anchor.Day() {
		t = t.AddDate(0, 0, -d) // the month was too short: its last day
	}
	return c.instant(t)
}

// instant is the first moment at which the zone's clocks read w or later.
// time.Date leaves that open when clocks skip w or show it twice.
func (c Calendar) instant(w time.Time) int64 {
	if c.Zone == nil {
		return w.UnixMicro()
	}
	for t := w.Add(-24 * time.Hour).In(c.Zone); ; {
		_, offset := t.Zone()
		_, end := t.ZoneBounds()
		at := w.Add(-time.Duration(offset) * time.Second)
		if end.IsZero() || at.Before(end) || !end.After(t) {
			return max(at.UnixMicro(), t.UnixMicro())
		}
		t = end
	}
}

// wall is t's clock reading, as a time in UTC.
func wall(t time.Time) time.Time {
	_, offset := t.Zone()
	return t.UTC().Add(time.Duration(offset) * time.Second)
}

// PeriodCache remembers the last period that it worked out, since that is slow.
type PeriodCache struct {
	calendar Calendar
	bounds   Bounds
}

// Bounds returns the period of c that holds now.
func (p *PeriodCache) Bounds(c Calendar, now int64) Bounds {
	if c != p.calendar || now < p.bounds.From || now >= p.bounds.Until {
		p.calendar = c
		p.bounds.From, p.bounds.Until = c.Bounds(now)
	}
	return p.bounds
}
