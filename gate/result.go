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
	outer    *Result   // of the middleware before this one
	id       RequestID // zero unless the adapter gave one
	uses     []use
	decision core.Decision
	tab      *tab        // nil if nothing is left to do after the handler
	sent     []string    // the names of the headers that describe the limits
	hidden   atomic.Bool // an inner middleware has removed those
	repeated bool        // the request met one of the rules on an earlier route

	inherited []payment     // for the rules that the request met on an earlier route
	passedOn  atomic.Uint64 // a bit for each payment that a later route has inherited

	// Most middlewares have one rule, which then needs no allocations of its own.
	firstUse     [1]use
	headerValues [3]string
}

// A use is a rule that applied to the request. Every request allocates one, so it is kept small.
type use struct {
	rule     *Rule
	key      string
	cost     int64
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
		if outer.decision.Tighter(&tightest.decision) {
			tightest = outer
		}
	}
	return tightest.decision, true
}

// Rule returns the named rule's own decision. It reports false if the request skipped the rule or never met it.
func (r *Result) Rule(name string) (core.Decision, bool) {
	for ; r != nil; r = r.outer {
		if u := r.use(name); u != nil {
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
		if r.use(name) != nil {
			return r.tab.setCost(name, cost)
		}
	}
	return errNoRule(name)
}

// Reset makes this caller's allowance under the named rule whole, and lifts any lockout, as after a good login.
func (r *Result) Reset(ctx context.Context, name string) error {
	for ; r != nil; r = r.outer {
		if u := r.use(name); u != nil {
			return r.guard.gate.config.Limiter.Reset(ctx, core.Check{Name: name, Key: u.key, Limit: *u.limit})
		}
	}
	return errNoRule(name)
}

func errNoRule(name string) error {
	return fmt.Errorf("headgate: no rule named %q applied to this request", name)
}

func (r *Result) use(name string) *use {
	for i := range r.uses {
		if r.uses[i].rule.Name == name {
			return &r.uses[i]
		}
	}
	return nil
}

// collectDecisions gives each use, and its check, a place for its own decision.
func (r *Result) collectDecisions(checks []core.Check) {
	if len(checks) == 1 {
		r.uses[0].decision = &r.decision // a lone check's decision is the call's
		return
	}
	decisions := make([]core.Decision, len(checks))
	for i := range checks {
		checks[i].Result, r.uses[i].decision = &decisions[i], &decisions[i]
	}
}

// coverOuterWaits lengthens a refusal's wait, so that the retry also gets past the outer limits that this request has used up.
// status is the refusal's.
func (r *Result) coverOuterWaits(status int) {
	if r.decision.Reason != core.OverLimit {
		return
	}
	for outer := r.outer; outer != nil; outer = outer.outer {
		for _, u := range outer.uses {
			if u.decision.NextAfter > r.decision.RetryAfter && !u.decision.Shadow && u.counts(status) {
				r.decision.RetryAfter = u.decision.NextAfter
			}
		}
	}
}

func (u *use) counts(status int) bool { return u.rule.CountIf == nil || u.rule.CountIf(status) }
