package gate

import (
	"context"
	"errors"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/keyfunc"
)

// charge asks the limiter about the rules that apply to the request, and records them and their decisions in result.
// The settlement is nil if nothing is left to do after the handler.
func (g *Guard) charge(ctx context.Context, req keyfunc.Request, source keyfunc.Source, result *Result) (*settlement, error) {
	var checks []core.Check // on the stack, for up to four rules
	if len(g.rules) == 1 {
		checks = make([]core.Check, 0, 1)
	} else {
		checks = make([]core.Check, 0, 4)
		result.uses = make([]use, 0, len(g.rules))
	}
	var inherited []*use
	for i := range g.rules {
		rule := &g.rules[i]
		if rule.Skip != nil && rule.Skip(req) {
			continue
		}
		checks = append(checks, core.Check{})
		check := &checks[len(checks)-1]
		if err := rule.fill(check, req, source); err != nil {
			if errors.Is(err, errDenied) {
				result.deny(ctx, rule)
				return nil, nil
			}
			return nil, err
		}
		rule.fillCost(check, req)
		if paid := result.inherit(rule, check); paid != nil {
			inherited = append(inherited, paid)
			checks = checks[:len(checks)-1]
			continue
		}
		limit := &rule.Limit
		if rule.LimitFor != nil || rule.Provider != nil {
			limit = new(check.Limit)
		}
		result.uses = append(result.uses, use{rule: rule, key: check.Key, cost: check.Cost, limit: limit})
	}

	var own *settlement
	var err error
	if len(checks) > 0 {
		own, err = g.ask(ctx, checks, result)
	} else if len(inherited) > 0 {
		result.decision = *inherited[0].decision
	}
	for _, paid := range inherited {
		result.uses = append(result.uses, use{
			rule: paid.rule, key: paid.key, cost: paid.cost, limit: paid.limit,
			decision: paid.decision, settlement: paid.settlement, inherited: true,
		})
	}
	return own, err
}

// ask has the limiter decide checks, which are those of result's uses.
func (g *Guard) ask(ctx context.Context, checks []core.Check, result *Result) (_ *settlement, err error) {
	if len(checks) == 1 {
		result.uses[0].decision = &result.decision // a lone check's decision is the call's
	} else {
		decisions := make([]core.Decision, len(checks))
		for i := range checks {
			checks[i].Result, result.uses[i].decision = &decisions[i], &decisions[i]
		}
	}
	reserve := false
	for i := range checks {
		reserve = reserve || needsSettling(&checks[i])
	}
	if !reserve {
		result.decision, err = g.config.Limiter.Allow(ctx, checks...)
		return nil, err
	}
	reservation, err := g.config.Limiter.Reserve(ctx, checks...)
	if err != nil {
		return nil, err
	}
	result.decision = reservation.Decision
	if !result.decision.Allowed {
		return nil, nil
	}
	return newSettlement(g, reservation, result.uses), nil
}

func needsSettling(check *core.Check) bool {
	return check.Tentative || check.Limit.Kind() == core.KindInFlight
}
