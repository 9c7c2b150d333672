package gate

import "github.com/headgate/headgate/core"

// RequestID tells a request from the sub-requests that inherit its context. It is for adapters.
//
// Two IDs are of one request if they agree in any field that is set, since middleware may replace the request or
// the response on the way. Request and Response must be comparable. The zero ID matches no other.
type RequestID struct {
	Request, Response any
	Serial            uint64
}

func (id RequestID) matches(other RequestID) bool {
	return (id.Request != nil && id.Request == other.Request) ||
		(id.Response != nil && id.Response == other.Response) ||
		(id.Serial != 0 && id.Serial == other.Serial)
}

// differs reports whether two IDs are surely of different requests. Those of different kinds of adapter cannot tell.
func (id RequestID) differs(other RequestID) bool {
	sameKind := (id.Response != nil && other.Response != nil) || (id.Serial != 0 && other.Serial != 0)
	return sameKind && !id.matches(other)
}

// inherit returns the charge with which the request has paid for check on an earlier route, or nil.
//
// A route passes each charge on once, and a repeated route only while it runs. So a chain of routes pays once, whereas
// a batch that calls the router with its own request pays for all its calls but one.
func (r *Result) inherit(rule *guardedRule, check *core.Check) *use {
	for earlier := r.outer; earlier != nil; earlier = earlier.outer {
		if !earlier.id.matches(r.id) || !earlier.decision.Allowed {
			continue
		}
		paid := earlier.use(rule.Name)
		if paid == nil || !paid.covers(rule, check) {
			continue
		}
		r.repeated = true
		if !paid.passedOn.Swap(true) {
			return paid
		}
	}
	return nil
}

// endRepeat returns the Done of a repeated route, whose own settlement may be nil.
//
// An inherited charge stays if this route would have kept a charge of its own. The earlier route may never see its
// status, as when a batch answers 200 for a login that failed.
func (g *Guard) endRepeat(r *Result, own *settlement) func(status int) {
	return func(status int) {
		if own != nil {
			defer own.close(status) // also if CountIf panics
		}
		for i := range r.uses {
			r.uses[i].passedOn.Store(true)
		}
		for i := range g.rules {
			rule := &g.rules[i] // an inherited use has the earlier route's rule, whose CountIf may differ
			if u := r.use(rule.Name); u != nil && u.inheritsCountIf() && (status == 0 || rule.CountIf(status)) {
				u.settlement.keep(u.rule)
			}
		}
	}
}

func (u *use) inheritsCountIf() bool { return u.inherited && u.rule.CountIf != nil }

// inheritsCountIf reports whether one of the inherited charges depends on the status.
func (r *Result) inheritsCountIf() bool {
	for i := range r.uses {
		if r.uses[i].inheritsCountIf() {
			return true
		}
	}
	return false
}

// covers reports whether u was for the same counter and limit as check, on the same terms, and still stands.
func (u *use) covers(rule *guardedRule, check *core.Check) bool {
	sameCounter := u.rule.guard.config.Limiter == rule.guard.config.Limiter && u.key == check.Key && *u.limit == check.Limit
	sameTerms := (u.rule.Estimate == nil) == (rule.Estimate == nil) && (u.rule.CountIf == nil) == (rule.CountIf == nil)
	if !sameCounter || !sameTerms || check.Cost < 0 || max(check.Cost, 1) > max(u.cost, 1) {
		return false
	}
	// Settling frees a slot, and may give a cost back.
	return !needsSettling(check) || !u.settlement.isClosed()
}
