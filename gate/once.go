package gate

import (
	"math"

	"github.com/headgate/headgate/core"
)

// RequestID tells a request from the sub-requests that inherit its context. It is for adapters.
// Its fields are comparable values that stay the same when the request is routed again. In any other request,
// at least one of them differs.
type RequestID struct {
	Request, Response any
	Serial            uint64
}

// answersApart reports whether two requests surely have different responses.
func (id RequestID) answersApart(other RequestID) bool {
	return id.Response != nil && other.Response != nil && id.Response != other.Response && id.Request != other.Request
}

// A payment is a charge that covers a request: its own, or one that it was routed on from.
type payment struct {
	*use
	tab *tab
}

// inherit reports whether the request has paid for check on an earlier route, and if so records that in r.
//
// A route passes each payment on once, and a repeated route only while it runs. So a chain of routes pays once, whereas
// a batch that calls the router with its own request pays for all its calls but one.
func (r *Result) inherit(rule *Rule, check *core.Check) bool {
	if r.id == (RequestID{}) {
		return false
	}
	for earlier := r.outer; earlier != nil; earlier = earlier.outer {
		if earlier.id != r.id || !earlier.decision.Allowed || earlier.guard.gate.Limiter() != r.guard.gate.Limiter() {
			continue
		}
		for i := range len(earlier.uses) + len(earlier.inherited) {
			p, bit := earlier.payment(i), uint64(1)<<i
			if !p.covers(rule, check) {
				continue
			}
			r.repeated = true
			if earlier.passedOn.Or(bit)&bit == 0 {
				r.inherited = append(r.inherited, p)
				return true
			}
		}
	}
	return false
}

// endRepeat is the Done of a repeated route.
func (r *Result) endRepeat(status int) {
	r.passedOn.Store(math.MaxUint64)
	if r.tab != nil {
		r.tab.close(status)
	}
}

// payment returns r's own for the first indexes, and then those that it has inherited.
func (r *Result) payment(i int) payment {
	if i < len(r.uses) {
		return payment{&r.uses[i], r.tab}
	}
	return r.inherited[i-len(r.uses)]
}

// covers reports whether p was for the same counter and limit as check, on the same terms, and still stands.
func (p payment) covers(rule *Rule, check *core.Check) bool {
	sameCounter := p.rule.Name == rule.Name && p.key == check.Key && *p.limit == check.Limit
	sameTerms := (p.rule.Estimate == nil) == (rule.Estimate == nil) && (p.rule.CountIf == nil) == (rule.CountIf == nil)
	if !sameCounter || !sameTerms || check.Cost < 0 || max(check.Cost, 1) > max(p.cost, 1) {
		return false
	}
	// Settling frees a slot, and may give a cost back.
	return (!check.Tentative && check.Limit.Kind() != core.KindInFlight) || !p.tab.isClosed()
}
