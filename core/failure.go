package core

import (
	"context"
	"slices"
	"strings"

	"github.com/headgate/headgate/core/internal/algo"
)

// FailurePolicy decides what becomes of a check that Redis could not answer.
// [FailLocal], [FailOpen] and [FailClosed] are policies; one of your own picks
// among them, check by check. It runs on the caller's goroutine.
type FailurePolicy interface {
	Fallback(Failure) Fallback
}

// Failure is a check that Redis could not answer.
type Failure struct {
	Context   context.Context // the caller's
	Name, Key string
	Limit     Limit
	Cost      int64
	Err       error
}

// Fallback is a way to decide without Redis.
type Fallback uint8

// The fallbacks. Under each of them, a cost that can never fit is still refused.
const (
	// FailLocal counts in this process until Redis is back. A key that Redis
	// lately reported as used up stays refused, and a Quota's usage is added to
	// Redis afterwards. See also [Config.Instances].
	FailLocal Fallback = iota
	// FailOpen allows the check.
	FailOpen
	// FailClosed refuses the call as [Unavailable].
	FailClosed
)

// Fallback returns f, which makes each Fallback a [FailurePolicy].
func (f Fallback) Fallback(Failure) Fallback { return f }

// fallBack decides the ops that Redis failed, keeping the call all or nothing.
// It leaves each one's cause in causes. One that is not counted locally keeps its Err.
func (l *Limiter) fallBack(ctx context.Context, mode algo.Mode, checks []Check, ops []algo.Op, causes []error) {
	if len(checks) > len(ops) { // line them up: an unlimited check has no op
		checks = slices.DeleteFunc(slices.Clone(checks), func(c Check) bool { return c.Limit.unlimited })
	}
	var fewOps [4]algo.Op
	var fewIndexes [4]int
	local, indexes, allowed := fewOps[:0], fewIndexes[:0], true
	for i := range ops {
		op := &ops[i]
		if causes[i] = op.Err; op.Err != nil {
			switch l.fallbackFor(ctx, &checks[i], op) {
			case FailLocal:
				if share := l.share(op); op.Cost > op.Cap || (op.Cost <= share.Cap && (op.Kind != algo.Quota || l.ledger.HasRoom(op))) {
					local, indexes = append(local, share), append(indexes, i)
					continue
				}
			case FailOpen:
				op.Fits = op.Cost <= op.Cap
			case FailClosed:
			}
		}
		allowed = allowed && (op.Fits || op.Shadow)
	}
	if len(local) > 0 {
		if !allowed {
			mode = algo.Peek
		}
		l.local.Do(mode, local)
		for at, i := range indexes {
			ops[i].Spec, ops[i].Outcome = local[at].Spec, local[at].Outcome
		}
	}
}

func (l *Limiter) fallbackFor(ctx context.Context, c *Check, op *algo.Op) Fallback {
	policy := c.OnFailure
	if policy == nil {
		policy = l.onFailure
	}
	if f, ok := policy.(Fallback); ok {
		return f
	}
	return policy.Fallback(Failure{ctx, c.Name, strings.Clone(c.Key), c.Limit, op.Cost, op.Err})
}

// share returns op with this process's part of its limit.
func (l *Limiter) share(op *algo.Op) algo.Op {
	part := *op
	if l.instances > 1 && op.Cap > 0 {
		part.N, part.Cap = max(op.N/l.instances, 1), max(op.Cap/l.instances, 1)
	}
	return part
}

// remember notes what Redis said of op, so that FailLocal frees no key that is
// used up, and does not start a quota afresh that is well on the way there.
func (l *Limiter) remember(op *algo.Op) {
	keep := op.Remaining() == 0 || (op.Kind == algo.Quota && 2*op.Used >= op.Cap)
	if op.Kind == algo.InFlight || op.Cap == 0 || (!keep && l.local.Empty()) {
		return
	}
	part := l.share(op)
	if part.Cap != op.Cap {
		scale := func(n int64) int64 { return (n + l.instances - 1) / l.instances }
		if part.Used = scale(op.Used); op.Kind == algo.Sliding {
			part.Aux = scale(op.Aux)
		}
	}
	l.local.Mirror(part, keep)
}
