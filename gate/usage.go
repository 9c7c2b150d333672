package gate

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/keyfunc"
)

// standing is one rule in the answer of a usage handler.
type standing struct {
	Name      string `json:"name"`
	Policy    string `json:"policy"`
	Unlimited bool   `json:"unlimited,omitzero"`
	*figures
}

type figures struct {
	Limit       int64     `json:"limit"`
	Used        int64     `json:"used"`
	Remaining   int64     `json:"remaining"`
	Overage     int64     `json:"overage,omitzero"`
	ResetAt     time.Time `json:"reset_at"`
	ResetAfter  int64     `json:"reset_after"`
	RetryAfter  int64     `json:"retry_after,omitzero"`
	LockedOut   bool      `json:"locked_out,omitzero"`
	PeriodStart time.Time `json:"period_start,omitzero"`
	PeriodEnd   time.Time `json:"period_end,omitzero"`
}

// Usage returns a verdict whose Response is the caller's standing under each rule but shadow ones.
// It charges nothing. A rule's Skip, Cost and Estimate describe other requests, and are not asked.
func (g *Guard) Usage(source keyfunc.Source) Verdict {
	ctx, req := source.Context(), g.resolver.Request(source)
	decided := newResultContext(ctx, RequestID{})
	result := &decided.result
	checks, decisions := make([]core.Check, len(g.rules)), make([]core.Decision, len(g.rules))
	for i := range g.rules {
		check := &checks[i]
		err := g.rules[i].fill(check, req, source)
		if errors.Is(err, errDenied) {
			result.deny(ctx, &g.rules[i])
			return Verdict{Context: decided, Response: g.refuse(decidedSource{source, decided}, result), result: result}
		}
		if err != nil {
			return g.fail(ctx, result, err)
		}
		check.Result, check.OnFailure = &decisions[i], core.FailClosed // this process's own count would mislead
	}
	if _, err := g.config.Limiter.Peek(ctx, checks...); err != nil {
		return g.fail(ctx, result, err)
	}

	standings := []standing{}
	for i := range decisions {
		d := &decisions[i]
		if d.Shadow {
			continue
		}
		period, err := g.periodOf(ctx, checks[i])
		if err != nil || d.StoreErr != nil {
			return result.errorVerdict(http.StatusServiceUnavailable)
		}
		standings = append(standings, newStanding(checks[i].Limit, d, period))
	}
	body, err := json.Marshal(map[string][]standing{"limits": standings})
	if err != nil {
		return g.fail(ctx, result, err)
	}
	result.headers.describeBody("application/json")
	return Verdict{Response: &Response{Status: http.StatusOK, Body: append(body, '\n')}, result: result}
}

// periodOf returns the period in which a quota's usage counts, given a check that has been peeked at. After a change
// of zone or anchor only the store knows that. The period is zero for any other limit, and if the peek failed.
func (g *Guard) periodOf(ctx context.Context, check core.Check) (core.PeriodUsage, error) {
	peekedAt := storeNow(check.Result)
	_, end := check.Limit.PeriodAt(peekedAt)
	if end.IsZero() || check.Result.StoreErr != nil {
		return core.PeriodUsage{}, nil
	}
	limiter := g.config.Limiter
	current, _, err := limiter.Usage(ctx, check)
	if err == nil && current.Start.After(peekedAt) {
		// The period has turned since the peek, so the check's Result is that of the one before.
		_, err = limiter.Peek(ctx, check)
	}
	return current, err
}

func newStanding(limit core.Limit, d *core.Decision, period core.PeriodUsage) standing {
	s := standing{Name: d.Name, Policy: limit.String(), Unlimited: d.ResetAt.IsZero()}
	if s.Unlimited {
		return s
	}
	f := &figures{Limit: d.Limit, Used: d.Used, Remaining: d.Remaining, ResetAt: d.ResetAt, LockedOut: d.LockedOut}
	f.RetryAfter = retryAfter(d)
	if !period.End.IsZero() {
		f.PeriodStart, f.PeriodEnd = period.Start, period.End
		f.Overage = max(d.Used-d.Limit, 0)
	}
	if period.End.After(f.ResetAt) {
		f.ResetAt = period.End // an unused quota is whole now, but its caller asks about the period
	}
	f.ResetAfter = seconds(f.ResetAt.Sub(storeNow(d)))
	f.ResetAt = f.ResetAt.Add(time.Second - 1).Truncate(time.Second).UTC()
	s.figures = f
	return s
}
