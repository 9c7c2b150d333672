package core

import (
	"math"
	"time"

	"github.com/headgate/headgate/core/internal/algo"
)

// Reason says why a call was refused. It is zero if the call was allowed.
type Reason uint8

// The reasons. Where checks disagree, a call gets the last of these that applies.
const (
	// Unavailable means that the store failed and the policy is to fail closed.
	Unavailable Reason = iota + 1
	// OverLimit means not now: try again after RetryAfter.
	OverLimit
	// TooCostly means that the cost is above the limit, so waiting cannot help.
	TooCostly
	// Denied means that the caller is on a deny list. It comes from package gate, never from a Limiter.
	Denied
)

// String returns a word for logs and metric labels.
func (r Reason) String() string {
	switch r {
	case Unavailable:
		return "unavailable"
	case OverLimit:
		return "over_limit"
	case TooCostly:
		return "too_costly"
	case Denied:
		return "denied"
	default:
		return "allowed"
	}
}

// Decision is the answer to a call. Its figures are those of one check: the
// tightest, as [Decision.Tighter] has it.
//
// After 3 requests under FixedWindow(10, time.Minute), 20 s into the window,
// Limit is 10, Remaining 7 and ResetAfter 40 s.
type Decision struct {
	Allowed bool
	Reason  Reason
	// Shadow is set if the figures are a shadow limit's, which they are only if no other check has any.
	Shadow bool
	// ShadowRefused is set if a shadow limit would have refused.
	ShadowRefused bool
	// LockedOut is set while a lockout or a block lasts.
	LockedOut    bool
	slots        bool // the figures are an InFlight limit's
	awaitsSettle bool // RetryAfter is a guess at when tentative charges will be given back
	cost         int64
	Name         string

	// Limit is the most that can pass at once, and Remaining how many would pass now.
	// A quota's overage is in neither. Under [Unlimited] both are math.MaxInt64.
	Limit, Remaining int64
	// Used is how much is taken. Overage, an overrun or a lowered limit can put it above Limit.
	Used int64
	// RetryAfter is the shortest wait that gets past OverLimit, if nobody else spends
	// meanwhile. For [InFlight] and [Check.Tentative] charges it is a guess: one second.
	RetryAfter time.Duration
	// NextAfter is set on a call that was charged and left no room for another of its cost. It is the wait until there is.
	NextAfter time.Duration
	// ResetAt is when the allowance is whole again, on the store's clock. It is
	// zero if there are no figures: under Unlimited, or after failing open or closed.
	ResetAt time.Time
	// ResetAfter is the time until ResetAt. Unlike time.Until, it is right when clocks differ.
	ResetAfter time.Duration

	// StoreErr is set if the store failed, and so the failure policy decided.
	StoreErr error
}

// describe sets d to the decision of op's check. storeErr is why Redis did not make it.
func (d *Decision) describe(op *algo.Op, storeErr error) {
	*d = Decision{}
	d.Allowed, d.Name, d.Shadow, d.StoreErr = true, op.Name, op.Shadow, storeErr
	var reason Reason
	switch {
	case op.Fits:
	case op.Err != nil && op.Cost <= op.Cap:
		reason = Unavailable
	case op.Cost > op.Cap:
		reason = TooCostly
	default:
		reason, d.RetryAfter = OverLimit, duration(op.ReadyAt()-op.Now)
	}
	if op.Err == nil {
		whole := op.WholeAt()
		overage := op.Overage()
		d.Limit, d.Remaining = op.Cap-overage, max(op.Remaining()-overage, 0)
		d.Used, d.LockedOut = op.Load(), op.Lock != 0
		d.ResetAt, d.ResetAfter = time.UnixMicro(whole), duration(whole-op.Now)
		d.slots, d.cost = op.Kind == algo.InFlight, op.Cost
	}
	// Remaining comes first only because it is known already.
	if op.Charged && d.Remaining < op.Cost && !d.slots && op.Cost <= op.Cap && !op.HasRoom() {
		d.NextAfter = duration(op.ReadyAt() - op.Now)
	}
	if op.Shadow {
		d.ShadowRefused = reason > Unavailable
	} else {
		d.Allowed, d.Reason = reason == 0, reason
	}
}

func unlimited(name string) Decision {
	return Decision{Allowed: true, Name: name, Limit: math.MaxInt64, Remaining: math.MaxInt64}
}

func duration(micros int64) time.Duration {
	return time.Duration(min(micros, algo.Forever)) * time.Microsecond
}

// merge folds another check's decision into the call's.
func (d *Decision) merge(other *Decision) {
	storeErr, shadowRefused := d.StoreErr, d.ShadowRefused || other.ShadowRefused
	if storeErr == nil {
		storeErr = other.StoreErr
	}
	if other.Tighter(d) {
		*d = *other
	}
	d.StoreErr, d.ShadowRefused = storeErr, shadowRefused
}

// Tighter reports whether d says more than other about when its caller will be refused. The tightest is the refusal with
// the longest wait, or else the limit with the fewest such calls left. Slots come after other limits, and shadow limits last.
func (d *Decision) Tighter(other *Decision) bool {
	switch {
	case d.Reason != other.Reason:
		return d.Reason > other.Reason
	case d.Reason != 0:
		return d.RetryAfter > other.RetryAfter
	case d.ResetAt.IsZero() != other.ResetAt.IsZero():
		return other.ResetAt.IsZero()
	case d.Shadow != other.Shadow:
		return other.Shadow
	case d.slots != other.slots:
		return other.slots
	case d.callsLeft() != other.callsLeft():
		return d.callsLeft() < other.callsLeft()
	case d.NextAfter != other.NextAfter:
		return d.NextAfter > other.NextAfter
	default:
		return d.ResetAfter > other.ResetAfter
	}
}

func (d *Decision) callsLeft() int64 { return d.Remaining / max(d.cost, 1) }

// isGuess reports whether a refusal's RetryAfter is only a guess.
func (d *Decision) isGuess() bool { return d.slots || d.awaitsSettle }
