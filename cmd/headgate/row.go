package main

import (
	"cmp"
	"strings"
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
	MaybeThrottled bool `json:"maybe_throttled,omitempty"`
	LockedOut      bool `json:"locked_out"`
	// LockedFor is what is left of a lockout or a block. RetryIn is the whole wait, which is longer if the counter is full.
	LockedFor int64 `json:"locked_out_seconds,omitempty"`
	RetryIn   int64 `json:"retry_after_seconds,omitempty"`
	ResetIn   int64 `json:"reset_after_seconds,omitempty"`

	shape string
}

func known(c *inspect.Counter) bool { return c.Limit != core.Limit{} }

// rows prepares counters for showing.
func (s *session) rows(counters []inspect.Counter) []row {
	rows := []row{}
	for _, c := range counters {
		full := s.limits.isFull(&c)
		r := row{
			Rule: spell(c.Name), Key: spell(c.Key), Hashed: c.Hashed, Algorithm: c.Algorithm, Period: c.Period.Seconds(),
			Used: c.Used, Throttled: full || c.LockedOut, LockedOut: c.LockedOut,
			LockedFor: seconds(c.LockedFor), RetryIn: seconds(c.LockedFor), ResetIn: seconds(c.ResetAfter), shape: shape(c),
		}
		if known(&c) {
			r.Limit, r.Capacity, r.Shadow = c.Limit.String(), &c.Capacity, c.Limit.IsShadow()
			r.MaybeThrottled = c.Used >= c.Capacity && !r.Throttled
		}
		if full {
			r.RetryIn = seconds(c.RetryAfter)
		}
		if r.MaybeThrottled {
			s.note("A limit marked with ? may not be the caller's own: only the service knows their plan.")
		} else if c.Limit.Kind() == core.KindQuota {
			included, _ := c.Limit.Rate()
			r.Overage = max(c.Used-included, 0)
		}
		rows = append(rows, r)
	}
	return rows
}

// noteUnknownLimits says what the counters' figures lack.
func (s *session) noteUnknownLimits(counters []inspect.Counter) {
	for _, c := range counters {
		if !known(&c) {
			s.note(s.limits.whyUnknown(&c))
		}
		if !known(&c) && isBucket(c) {
			s.note("Without its limit, a token bucket's use is as of its last write.")
		}
	}
}

// shape says what a Redis key tells of its limit.
func shape(c inspect.Counter) string {
	switch {
	case c.Period == 0:
		return c.Algorithm
	case isQuota(c):
		return "quota per " + quotaPeriod(c.Period)
	case c.Period%time.Second == 0:
		return c.Algorithm + " per " + wait(seconds(c.Period))
	default:
		return c.Algorithm + " per " + c.Period.String()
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
func (r *row) bar(whole int64) string {
	const width = 16
	if r.Capacity != nil {
		whole = *r.Capacity
	} else if whole == 0 {
		return ""
	}
	// Only nothing is empty, and only all is full.
	filled := width
	if r.Used == 0 {
		filled = 0
	} else if r.Used < whole {
		filled = int(max(r.Used*width/whole, 1))
	}
	return strings.Repeat("█", filled) + strings.Repeat("░", width-filled)
}

func (r *row) state() string {
	var would string
	if r.Shadow {
		would = "would be "
	}
	switch {
	case r.LockedOut && r.RetryIn > r.LockedFor:
		return would + "locked out for " + wait(r.LockedFor) + ", throttled for " + wait(r.RetryIn)
	case r.LockedOut:
		return would + "locked out for " + wait(r.LockedFor)
	case r.Throttled && r.RetryIn > 0 && r.Period > 0:
		return would + "throttled for " + wait(r.RetryIn)
	case r.Throttled:
		return would + "throttled"
	case r.MaybeThrottled:
		return "limit unconfirmed"
	case r.Overage > 0:
		return grouped(r.Overage) + " in overage, resets in " + wait(r.ResetIn)
	case r.ResetIn > 0 && r.Period > 0:
		return "resets in " + wait(r.ResetIn)
	default:
		return ""
	}
}

func isQuota(c inspect.Counter) bool    { return c.Algorithm == "quota" }
func isBucket(c inspect.Counter) bool   { return c.Algorithm == "token bucket" }
func isInFlight(c inspect.Counter) bool { return c.Algorithm == "in flight" }
