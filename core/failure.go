package core

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/headgate/headgate/core/internal/algo"
)

// overloadMemory is how long after an overload a count made here outranks a lower one from Redis.
// Redis then answers only some of a caller's requests, and each answer would let the caller start again.
const overloadMemory = time.Second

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

// The fallbacks. Under each of them, a cost that can never fit is still refused, and what
// is admitted against a [Quota] is added to Redis afterwards.
const (
	// FailLocal counts in this process until Redis is back. It carries on from what Redis last
	// said of the caller, and allows this process's share of what is left. See also [Config.Instances].
	FailLocal Fallback = iota
	// FailOpen allows the check.
	FailOpen
	// FailClosed refuses the call as [Unavailable].
	FailClosed
)

// Fallback returns f, which makes each Fallback a [FailurePolicy].
func (f Fallback) Fallback(Failure) Fallback { return f }

// fallBack decides the ops that Redis failed, and keeps the call all or nothing.
// An op that is not counted in this process keeps its Err.
func (l *Limiter) fallBack(ctx context.Context, c *call) {
	mode := c.mode
	for i := range c.ops {
		op, p := &c.ops[i], &c.parts[i]
		check := &c.checks[p.check]
		p.storeErr = op.Err
		if errors.Is(op.Err, ErrOverloaded) {
			l.overloadedUntil.Store(int64(l.now() + overloadMemory))
		}
		if op.Err != nil {
			fallback := l.fallbackFor(ctx, check, op)
			p.local = fallback == FailLocal
			op.Fits = fallback == FailOpen && op.Cost <= check.Limit.spec.Cap
		}
		if !p.local && !op.Fits && !op.Shadow {
			mode = algo.Peek // the call is refused, so the others only give their figures
		}
	}
	local := c.subset(func(p part) bool { return p.local })
	l.local.DoShare(mode, local.ops)
	c.update(&local)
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
