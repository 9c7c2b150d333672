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
	outer    *Result // of the middleware before this one
	id       RequestID
	uses     []use // those that were charged here come first
	decision core.Decision
	repeated bool // the request met one of the rules on an earlier route

	limitHeaders int32 // how many of the headers, from the first, describe limits
	headers      headerList
	replacement  atomic.Pointer[headerList] // takes their place once an inner middleware describes the limits

	// Most middlewares have one rule, which then needs no allocations of its own.
	firstUse     [1]use
	headerValues [3]string
}

// A use is a rule that applied to the request. Every request allocates one, so it is kept small.
type use struct {
	rule       *guardedRule
	key        string
	cost       int64
	limit      *core.Limit
	decision   *core.Decision
	settlement *settlement // nil if nothing is left to do after the handler
	inherited  bool        // it was charged on an earlier route
	kept       bool        // a later route's status counted; the settlement's lock guards it
	passedOn   atomic.Bool // no later route can inherit it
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
	u := r.find(name)
	if u == nil {
		return core.Decision{}, false
	}
	return *u.decision, true
}

// SetCost sets what the request really cost under the named rule, which must have an Estimate. Here 0 is zero.
//
// The request is settled once, with the last costs set, when its response is complete; see
// [core.Reservation.Settle]. If there was nothing to settle then, one later call still counts.
func (r *Result) SetCost(name string, cost int64) error {
	u := r.find(name)
	switch {
	case u == nil:
		return errNoRule(name)
	case u.rule.Estimate == nil || u.settlement == nil:
		return fmt.Errorf("headgate: rule %q has no cost to correct: give it an Estimate", name)
	case cost < 0 || cost > core.MaxCount:
		return fmt.Errorf("headgate: rule %q: the true cost is %d, and must be from 0 to 10^15", name, cost)
	default:
		return u.settlement.setCost(u.rule, cost)
	}
}

// Reset makes this caller's allowance under the named rule whole, and lifts any lockout, as after a good login.
func (r *Result) Reset(ctx context.Context, name string) error {
	u := r.find(name)
	if u == nil {
		return errNoRule(name)
	}
	return u.rule.guard.config.Limiter.Reset(ctx, core.Check{Name: name, Key: u.key, Limit: *u.limit})
}

func errNoRule(name string) error {
	return fmt.Errorf("headgate: no rule named %q applied to this request", name)
}

// find returns the innermost use of the named rule, or nil.
func (r *Result) find(name string) *use {
	for ; r != nil; r = r.outer {
		if u := r.use(name); u != nil {
			return u
		}
	}
	return nil
}

func (r *Result) use(name string) *use {
	for i := range r.uses {
		if r.uses[i].rule.Name == name {
			return &r.uses[i]
		}
	}
	return nil
}

func (r *Result) inheritedAll() bool { return r.uses[0].inherited }

// coverOuterWaits lengthens a refusal's wait, so that the retry also gets past the outer limits that this request has used up.
// status is the refusal's.
func (r *Result) coverOuterWaits(status int) {
	if r.decision.Reason != core.OverLimit {
		return
	}
	for outer := r.outer; outer != nil; outer = outer.outer {
		for i := range outer.uses {
			u := &outer.uses[i]
			if u.decision.NextAfter > r.decision.RetryAfter && !u.decision.Shadow && u.counts(status) {
				r.decision.RetryAfter = u.decision.NextAfter
			}
		}
	}
}

func (u *use) counts(status int) bool { return u.rule.CountIf == nil || u.rule.CountIf(status) }
