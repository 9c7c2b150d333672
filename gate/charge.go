package gate

import (
	"context"
	"errors"
	"slices"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/keyfunc"
)

// charge asks the limiter about the rules that apply to the request, and records them and their decisions in result.
func (g *Guard) charge(ctx context.Context, req keyfunc.Request, source keyfunc.Source, result *Result) (err error) {
	var checks []core.Check // on the stack, for up to four rules
	if len(g.rules) == 1 {
		checks = make([]core.Check, 0, 1)
	} else {
		checks = make([]core.Check, 0, 4)
	}
	reserve := false
	for i := range g.rules {
		rule := &g.rules[i]
		if rule.Skip != nil && rule.Skip(req) {
			continue
		}
		checks = slices.Grow(checks, 1)[:len(checks)+1]
		check := &checks[len(checks)-1]
		if err := rule.fill(check, req, source); err != nil {
			if errors.Is(err, errDenied) {
				result.deny(rule)
				g.gate.config.Limiter.ReportDenial(ctx, rule.Name)
				return nil
			}
			return err
		}
		if rule.Cost != nil {
			check.Cost = rule.Cost(req)
		} else if rule.Estimate != nil {
			check.Cost = rule.Estimate(req)
		}
		check.MaxWait, check.MaxQueue = rule.MaxWait, rule.MaxQueue
		inFlight := check.Limit.Kind() == core.KindInFlight
		if rule.Provider != nil && inFlight {
			// A file can change to InFlight after validate has run, so drop what slots do not take.
			check.MaxWait = 0
			if rule.Estimate != nil {
				check.Cost = 1
			}
		}
		check.Tentative = rule.Estimate != nil || rule.CountIf != nil
		if result.outer != nil && result.inherit(rule, check) {
			*check = core.Check{}
			checks = checks[:len(checks)-1]
			continue
		}
		limit := &rule.Limit
		if rule.LimitFor != nil || rule.Provider != nil {
			limit = new(check.Limit)
		}
		result.uses = append(result.uses, use{rule: rule, key: check.Key, cost: check.Cost, limit: limit})
		reserve = reserve || check.Tentative || inFlight
	}
	if len(checks) == 0 {
		return nil
	}
	result.collectDecisions(checks)
	if !reserve {
		result.decision, err = g.gate.config.Limiter.Allow(ctx, checks...)
		return err
	}
	reservation, err := g.gate.config.Limiter.Reserve(ctx, checks...)
	if err != nil {
		return err
	}
	if result.decision = reservation.Decision; result.decision.Allowed {
		result.tab = newTab(g, reservation, result.uses, checks)
	}
	return nil
}
