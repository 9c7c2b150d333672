package gate

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/headgate/headgate/core"
)

// Result is what the middlewares that a request has passed decided about it. A nil *Result has no decisions.
// It may be kept after the request.
type Result struct {
	guard    *Guard
	outer    *Result // of the middleware before this one
	decision core.Decision
	hidden   atomic.Bool // an inner middleware has removed this result's headers

	// Every request allocates a Result, and its size is much of a middleware's cost. So that of a plain guard
	// holds only the caller's key, and any other has details.
	key     string
	details *details
}

// details is what a result holds if its guard's rules do not tell the rest.
type details struct {
	uses     []use
	tab      *tab   // nil if nothing is left to do after the handler
	firstUse [1]use // backs uses if there is one rule
}

// A use is a rule that applied to the request.
type use struct {
	rule     *Rule
	key      string
	limit    *core.Limit
	decision *core.Decision
}

// Decision returns the decision of the tightest limit so far, or the refusal. It reports false if there is none.
func (r *Result) Decision() (core.Decision, bool) {
	if r == nil {
		return core.Decision{}, false
	}
	tightest := r
	for outer := r.outer; outer != nil && r.decision.Allowed; outer = outer.outer {
		if tighter(&outer.decision, &tightest.decision) {
			tightest = outer
		}
	}
	return tightest.decision, true
}

// Rule returns the named rule's own decision. It reports false if the request skipped the rule or never met it.
func (r *Result) Rule(name string) (core.Decision, bool) {
	for ; r != nil; r = r.outer {
		if u, ok := r.use(name); ok {
			return *u.decision, true
		}
	}
	return core.Decision{}, false
}

// SetCost sets what the request really cost under the named rule, which must have an Estimate. Here 0 is zero.
//
// The request is settled once, with the last costs set, when its response is complete; see
// [core.Reservation.Settle]. If there was nothing to settle then, one later call still counts.
func (r *Result) SetCost(name string, cost int64) error {
	for ; r != nil; r = r.outer {
		if _, ok := r.use(name); ok {
			return r.tab().setCost(name, cost)
		}
	}
	return errNoRule(name)
}

// Reset makes this caller's allowance under the named rule whole, and lifts any lockout, as after a good login.
func (r *Result) Reset(ctx context.Context, name string) error {
	for ; r != nil; r = r.outer {
		if u, ok := r.use(name); ok {
			return r.guard.gate.config.Limiter.Reset(ctx, core.Check{Name: name, Key: u.key, Limit: *u.limit})
		}
	}
	return errNoRule(name)
}

func errNoRule(name string) error {
	return fmt.Errorf("headgate: no rule named %q applied to this request", name)
}

func (r *Result) use(name string) (use, bool) {
	if r.details == nil {
		rule := &r.guard.rules[0]
		return use{rule: rule, key: r.key, limit: &rule.Limit, decision: &r.decision}, rule.Name == name
	}
	for _, u := range r.details.uses {
		if u.rule.Name == name {
			return u, true
		}
	}
	return use{}, false
}

func (r *Result) tab() *tab {
	if r.details == nil {
		return nil
	}
	return r.details.tab
}

// collectDecisions gives each use, and its check, a place for its own decision.
func (r *Result) collectDecisions(checks []core.Check) {
	if len(checks) == 1 {
		r.details.uses[0].decision = &r.decision // a lone check's decision is the call's
		return
	}
	decisions := make([]core.Decision, len(checks))
	for i := range checks {
		checks[i].Result, r.details.uses[i].decision = &decisions[i], &decisions[i]
	}
}

// tighter reports whether a says more than b about when the caller will be refused.
func tighter(a, b *core.Decision) bool {
	switch {
	case a.ResetAt.IsZero() || b.ResetAt.IsZero():
		return !a.ResetAt.IsZero()
	case a.Shadow != b.Shadow:
		return b.Shadow
	case a.Remaining != b.Remaining:
		return a.Remaining < b.Remaining
	default:
		return a.ResetAt.After(b.ResetAt)
	}
}
