package gate

import (
	"context"
	"slices"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/keyfunc"
)

// RequestID tells a request from the sub-requests that inherit its context. It is for adapters.
// Its fields are comparable values that stay the same when the request is routed again. In any other request,
// at least one of them differs.
type RequestID struct {
	Request, Response any
	Serial            uint64
}

// DecideOnce is [Guard.Decide] for a request that may be routed more than once. It leaves out the rules under which
// the request with this id has been admitted already, by this guard or another.
func (g *Guard) DecideOnce(source keyfunc.Source, id RequestID) Verdict {
	if earlier := carrierIn(source.Context()); earlier != nil {
		g = g.without(func(rule *Rule) bool { return g.paid(rule, source, earlier, id) })
	}
	v := g.Decide(source)
	if v.Context != nil {
		carrierIn(v.Context).id = id
	}
	return v
}

// without returns a guard that lacks the rules that match, or g itself if none does.
func (g *Guard) without(match func(*Rule) bool) *Guard {
	rest := g
	for i := len(g.rules) - 1; i >= 0; i-- {
		if match(&g.rules[i]) {
			rest = new(*rest)
			rest.rules = slices.Concat(rest.rules[:i], rest.rules[i+1:])
		}
	}
	return rest
}

// paid reports whether the request has been charged what rule asks, in earlier or in a result outside it.
func (g *Guard) paid(rule *Rule, source keyfunc.Source, earlier *resultContext, id RequestID) bool {
	for ; earlier != nil; earlier = carrierIn(earlier.Context) {
		result := &earlier.result
		if earlier.id != id || !result.decision.Allowed || result.guard.gate.Limiter() != g.gate.Limiter() {
			continue
		}
		if u := result.use(rule.Name); u != nil && result.holds(u) && u.covers(rule, g.gate.resolver.Request(source), source) {
			return true
		}
	}
	return false
}

// holds reports whether the charge of u still stands. Settling frees a slot, and may give a cost back.
func (r *Result) holds(u *use) bool {
	if u.rule.CountIf == nil && u.rule.Estimate == nil && u.limit.Kind() != core.KindInFlight {
		return true
	}
	r.tab.mu.Lock()
	defer r.tab.mu.Unlock()
	return !r.tab.closed
}

// covers reports whether rule would charge the same counter as u did, under the same limit and on the same terms.
func (u *use) covers(rule *Rule, req keyfunc.Request, source keyfunc.Source) bool {
	if rule.Skip != nil && rule.Skip(req) {
		return false
	}
	var check core.Check
	if rule.fill(&check, req, source) != nil || check.Key != u.key || check.Limit != *u.limit {
		return false
	}
	return rule == u.rule || termsOf(rule, req) == termsOf(u.rule, req)
}

// terms are what two rules on one counter can differ in, as when a route adds a cost to its group's.
type terms struct {
	cost               int64
	estimated, countIf bool
}

func termsOf(rule *Rule, req keyfunc.Request) terms {
	t := terms{estimated: rule.Estimate != nil, countIf: rule.CountIf != nil}
	if rule.Cost != nil {
		t.cost = rule.Cost(req)
	}
	return t
}

type carrierKey struct{}

// carrierIn returns the innermost resultContext that ctx derives from, or nil.
func carrierIn(ctx context.Context) *resultContext {
	carrier, _ := ctx.Value(carrierKey{}).(*resultContext)
	return carrier
}
