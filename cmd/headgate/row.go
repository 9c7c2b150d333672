package main

import (
	"cmp"
	"slices"
	"time"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/core/inspect"
)

// row is a counter as it is shown. Its text is safe to print, also after a JSON parser has unescaped it.
type row struct {
	Rule      string  `json:"rule"`
	Key       string  `json:"key"`
	Hashed    bool    `json:"hashed,omitempty"`
	Algorithm string  `json:"algorithm"`
	Period    float64 `json:"period_seconds"`
	Used      int64   `json:"used"`
	// Limit and Capacity are left out if they are unknown. A quota's Capacity includes the overage
	// that it allows, and Overage is how much of Used is beyond the plan.
	Limit     string `json:"limit,omitempty"`
	Capacity  *int64 `json:"capacity,omitempty"`
	Overage   int64  `json:"overage,omitempty"`
	Shadow    bool   `json:"shadow,omitempty"`
	Throttled bool   `json:"throttled"`
	// MaybeThrottled is set in place of Throttled if the counter is full under a limit that may not be the caller's.
	MaybeThrottled bool  `json:"maybe_throttled,omitempty"`
	LockedOut      bool  `json:"locked_out"`
	RetryIn        int64 `json:"retry_after_seconds,omitempty"`
	ResetIn        int64 `json:"reset_after_seconds,omitempty"`

	shape string
}

// notes are remarks on a report, each made once.
type notes []string

func (n *notes) add(note string) {
	if !slices.Contains(*n, note) {
		*n = append(*n, note)
	}
}

func (n notes) after(lines []string) []string {
	if len(n) == 0 {
		return lines
	}
	return append(append(lines, ""), n...)
}

func known(c *inspect.Counter) bool { return c.Limit != core.Limit{} }

func full(c *inspect.Counter) bool { return known(c) && c.Used >= c.Capacity }

// throttled reports whether the caller's next request is known to be refused.
func (l *limits) throttled(c *inspect.Counter) bool { return c.LockedOut || (full(c) && l.applies(c)) }

// rows prepares counters for showing, and notes what their figures lack.
func (l *limits) rows(counters []inspect.Counter, n *notes) []row {
	rows := make([]row, len(counters))
	for i, c := range counters {
		rows[i] = l.row(&c)
		if rows[i].MaybeThrottled {
			n.add("A limit marked with ? may not be the caller's own: only the service knows their plan.")
		}
		if !known(&c) {
			n.add(l.whyUnknown(&c))
		}
		if !known(&c) && isBucket(c) {
			n.add("Without its limit, a token bucket's use is as of its last write.")
		}
	}
	return rows
}

func (l *limits) row(c *inspect.Counter) row {
	r := row{
		Rule: spell(c.Name), Key: spell(c.Key), Hashed: c.Hashed, Algorithm: c.Algorithm, Period: c.Period.Seconds(),
		Used: c.Used, Throttled: l.throttled(c), LockedOut: c.LockedOut,
		ResetIn: seconds(c.ResetAfter), shape: shape(c.Algorithm, c.Period),
	}
	if r.Throttled {
		r.RetryIn = seconds(c.RetryAfter)
	}
	if !known(c) {
		return r
	}
	r.Limit, r.Capacity, r.Shadow = c.Limit.String(), &c.Capacity, c.Limit.IsShadow()
	r.MaybeThrottled = full(c) && !r.Throttled
	if plan, _ := c.Limit.Rate(); isQuota(*c) && !r.MaybeThrottled {
		r.Overage = max(c.Used-plan, 0)
	}
	return r
}

// shape says what a Redis key tells of its limit.
func shape(algorithm string, period time.Duration) string {
	switch {
	case period == 0:
		return algorithm
	case algorithm == "quota":
		return "quota per " + quotaPeriod(period)
	case period%time.Second == 0:
		return algorithm + " per " + wait(seconds(period))
	default:
		return algorithm + " per " + period.String()
	}
}

// quotaPeriod names a quota's period, which Redis keys give by its greatest length.
func quotaPeriod(period time.Duration) string {
	const day = 24 * time.Hour
	names := map[time.Duration]string{time.Minute: "minute", time.Hour: "hour", day: "day", 7 * day: "week", 31 * day: "month", 366 * day: "year"}
	return cmp.Or(names[period], period.String())
}

func (r *row) usage() string {
	if r.Capacity == nil {
		return grouped(r.Used) + " used"
	}
	text := grouped(r.Used) + " of " + grouped(*r.Capacity)
	if r.MaybeThrottled {
		text += "?"
	}
	return text
}

// bar draws the share of the limit, or without one, of the heaviest caller's use. If that is 0 too, it draws nothing.
func (r *row) bar(heaviest int64) string {
	switch {
	case r.Capacity != nil:
		return bar(r.Used, *r.Capacity)
	case heaviest > 0:
		return bar(r.Used, heaviest)
	default:
		return ""
	}
}

func (r *row) state() string {
	var state string
	switch {
	case r.LockedOut:
		state = "locked out"
	case r.Throttled:
		state = "throttled"
	case r.MaybeThrottled:
		return "limit unconfirmed"
	case r.Overage > 0:
		return grouped(r.Overage) + " in overage, resets in " + wait(r.ResetIn)
	case r.ResetIn > 0 && r.Period > 0:
		return "resets in " + wait(r.ResetIn)
	default:
		return ""
	}
	if r.RetryIn > 0 && r.Period > 0 {
		state += " for " + wait(r.RetryIn)
	}
	if r.Shadow {
		state = "would be " + state
	}
	return state
}

func isQuota(c inspect.Counter) bool    { return c.Algorithm == "quota" }
func isBucket(c inspect.Counter) bool   { return c.Algorithm == "token bucket" }
func isInFlight(c inspect.Counter) bool { return c.Algorithm == "in flight" }
