package main

import (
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
	LockedOut bool   `json:"locked_out"`
	RetryIn   int64  `json:"retry_after_seconds,omitempty"`
	ResetIn   int64  `json:"reset_after_seconds,omitempty"`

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

// throttled reports whether the caller's next request would be refused, as far as can be told.
func throttled(c *inspect.Counter) bool { return c.LockedOut || (known(c) && c.Used >= c.Capacity) }

// rows prepares counters for showing, and notes what their figures lack.
func (l *limits) rows(counters []inspect.Counter, n *notes) []row {
	rows := make([]row, len(counters))
	for i, c := range counters {
		r := &rows[i]
		*r = row{
			Rule: spell(c.Name), Key: spell(c.Key), Hashed: c.Hashed, Algorithm: c.Algorithm, Period: c.Period.Seconds(),
			Used: c.Used, Throttled: throttled(&c), LockedOut: c.LockedOut,
			RetryIn: seconds(c.RetryAfter), ResetIn: seconds(c.ResetAfter), shape: shape(c.Algorithm, c.Period),
		}
		if !known(&c) {
			if n.add(l.whyUnknown(&c)); c.Algorithm == "token bucket" {
				n.add("Without its limit, a token bucket's use is as of its last write.")
			}
			continue
		}
		r.Limit, r.Capacity, r.Shadow = c.Limit.String(), &c.Capacity, c.Limit.IsShadow()
		if plan, _ := c.Limit.Rate(); c.Algorithm == "quota" {
			r.Overage = max(c.Used-plan, 0)
		}
	}
	return rows
}

// shape says what a Redis key tells of its limit.
func shape(algorithm string, period time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case period == 0:
		return algorithm
	case algorithm == "quota" && period == 31*day:
		return "quota per month"
	case algorithm == "quota" && period == 366*day:
		return "quota per year"
	case period%time.Second == 0:
		return algorithm + " per " + wait(seconds(period))
	default:
		return algorithm + " per " + period.String()
	}
}

func (r *row) usage() string {
	if r.Capacity == nil {
		return grouped(r.Used) + " used"
	}
	return grouped(r.Used) + " of " + grouped(*r.Capacity)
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
