package gate

import (
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/headgate/headgate/core"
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
	ResetAt     time.Time `json:"reset_at"`
	ResetAfter  int64     `json:"reset_after"`
	RetryAfter  int64     `json:"retry_after,omitzero"`
	LockedOut   bool      `json:"locked_out,omitzero"`
	PeriodStart time.Time `json:"period_start,omitzero"`
	PeriodEnd   time.Time `json:"period_end,omitzero"`
}

// ServeUsage answers with the caller's standing under each rule but shadow ones, and charges nothing.
// A rule's Skip, Cost and Estimate describe other requests, and are not asked.
func (g *Guard) ServeUsage(x Exchange) error {
	ctx, req := x.Context(), g.gate.resolver.Request(x)
	checks, decisions := make([]core.Check, len(g.rules)), make([]core.Decision, len(g.rules))
	for i := range g.rules {
		check := &checks[i]
		err := g.rules[i].fill(check, req, x)
		if errors.Is(err, errDenied) {
			carrier := newResultContext(ctx, g)
			carrier.result.deny(&g.rules[i])
			carrier.result.outer.hideQuota(x)
			x.SetContext(carrier)
			return g.refuse(req, x, &carrier.result)
		}
		if err != nil {
			return g.fail(ctx, x, err)
		}
		check.Result, check.OnFailure = &decisions[i], core.FailClosed // this process's own count would mislead
	}
	if _, err := g.gate.config.Limiter.Peek(ctx, checks...); err != nil {
		return g.fail(ctx, x, err)
	}

	standings := []standing{}
	for i := range decisions {
		switch d := &decisions[i]; {
		case d.Shadow:
		case d.StoreErr != nil:
			return respondError(x, http.StatusServiceUnavailable)
		default:
			standings = append(standings, newStanding(checks[i].Limit, d))
		}
	}
	body, err := json.Marshal(map[string][]standing{"limits": standings})
	if err != nil {
		return g.fail(ctx, x, err)
	}
	x.SetHeader("Content-Type", []string{"application/json"})
	x.SetHeader("Cache-Control", []string{"no-store"})
	return x.Respond(http.StatusOK, append(body, '\n'))
}

func newStanding(limit core.Limit, d *core.Decision) standing {
	s := standing{Name: d.Name, Policy: limit.String(), Unlimited: d.ResetAt.IsZero()}
	if s.Unlimited {
		return s
	}
	f := &figures{Limit: d.Limit, Used: d.Used, Remaining: d.Remaining, ResetAt: d.ResetAt, LockedOut: d.LockedOut}
	f.RetryAfter, _ = retryAfter(d)
	now := storeNow(d)
	if f.PeriodStart, f.PeriodEnd = limit.PeriodAt(now); f.PeriodEnd.After(f.ResetAt) {
		f.ResetAt = f.PeriodEnd // an unused quota is whole now, but its caller asks about the period
	}
	f.ResetAfter = seconds(f.ResetAt.Sub(now))
	f.ResetAt = f.ResetAt.Add(time.Second - 1).Truncate(time.Second).UTC()
	s.figures = f
	return s
}
