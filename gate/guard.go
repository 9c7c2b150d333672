package gate

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/keyfunc"
)

// Exchange is one request and its response in some framework. Adapters implement it; applications do not need it.
type Exchange interface {
	keyfunc.Source

	// Keep returns s in memory that outlives the request: a copy, if the framework reuses its buffers.
	Keep(s string) string
	// SetContext replaces the request's context. It is called at most once.
	SetContext(ctx context.Context)
	// SetHeader replaces a response header, or removes it if there are no values. The name is in canonical
	// form, and values may be kept.
	SetHeader(name string, values []string)
	// Next runs the rest of the chain and the handler.
	Next() error
	// Follow is Next for a request that has something to settle. It calls done when the response is complete,
	// which may be after it returns; only the first call counts. If wantStatus is set, done gets the status that
	// the client does, or 0 if that is unknown. In a panic it calls done only if a status was sent already.
	Follow(wantStatus bool, done func(status int)) error
	// Respond answers in the handler's place.
	Respond(status int, body []byte) error
}

// Guard is the rules of one middleware, checked and ready to serve. It is for adapters.
type Guard struct {
	gate   *Gate
	rules  []Rule
	labels map[string]label
	errors errorLog
}

// Guard prepares rules that are charged together, all or nothing. It panics on a bad rule, and names it.
func (g *Gate) Guard(rules ...Rule) *Guard {
	if g == nil || g.resolver == nil {
		panic("headgate: the middleware needs a *gate.Gate made by gate.New")
	}
	guard := &Guard{gate: g, rules: slices.Clone(rules), labels: make(map[string]label, len(rules))}
	for i, rule := range rules {
		err := rule.validate()
		if _, taken := guard.labels[rule.Name]; taken {
			err = errors.New("another rule of this middleware has the same Name")
		}
		if i == core.MaxChecks {
			err = fmt.Errorf("a middleware takes at most %d rules", core.MaxChecks)
		}
		if err != nil {
			panic(fmt.Sprintf("headgate: rule %q (%d of %d): %v", rule.Name, i+1, len(rules), err))
		}
		guard.labels[rule.Name] = newLabel(rule.Name)
	}
	return guard
}

// Serve decides on a request, calls exactly one of x.Next, x.Follow and x.Respond, and returns that call's error.
func (g *Guard) Serve(x Exchange) error {
	config := &g.gate.config
	req := g.gate.resolver.Request(x)
	if config.Skip != nil && config.Skip(req) {
		return x.Next()
	}

	ctx := x.Context()
	carrier := newResultContext(ctx, g)
	result := &carrier.result
	if err := g.decide(ctx, req, x, result); err != nil {
		result.outer.hideQuota(x)
		return g.fail(ctx, x, err)
	}
	if len(result.uses) == 0 {
		return x.Next()
	}

	x.SetContext(carrier)
	returned := false
	if result.tab != nil {
		defer func() {
			if !returned { // a panic, which goes on its way
				result.tab.close(http.StatusInternalServerError)
			}
		}()
	}
	if config.OnDecision != nil {
		config.OnDecision(req, result.decision)
	}
	result.showQuota(x)
	if !result.decision.Allowed {
		return g.refuse(req, x, result)
	}
	if result.tab == nil {
		return x.Next()
	}
	err := x.Follow(result.tab.wantsStatus(), result.tab.close)
	returned = true
	return err
}

// decide charges the rules that apply to the request, and records them and their decisions in result.
func (g *Guard) decide(ctx context.Context, req keyfunc.Request, x Exchange, result *Result) (err error) {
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
		if err := rule.fill(check, req, x); err != nil {
			if errors.Is(err, errDenied) {
				result.deny(rule)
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
		if rule.Provider != nil && isInFlight(&check.Limit) {
			// A file can change to InFlight after validate has run, so drop what slots do not take.
			check.MaxWait = 0
			if rule.Estimate != nil {
				check.Cost = 1
			}
		}
		limit := &rule.Limit
		if rule.LimitFor != nil || rule.Provider != nil {
			limit = new(check.Limit)
		}
		result.uses = append(result.uses, use{rule: rule, key: check.Key, limit: limit})
		reserve = reserve || rule.Estimate != nil || rule.CountIf != nil || isInFlight(&check.Limit)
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

// fail answers a request on which no decision was reached. The error's text stays in the log.
func (g *Guard) fail(ctx context.Context, x Exchange, err error) error {
	if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		return respondError(x, http.StatusServiceUnavailable) // the caller left or ran out of time: nothing to fix
	}
	g.report(ctx, "a request was turned away because its limit could not be checked", err)
	if errors.Is(err, core.ErrClosed) {
		return respondError(x, http.StatusServiceUnavailable)
	}
	return respondError(x, http.StatusInternalServerError)
}
