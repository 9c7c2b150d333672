package core

import (
	"context"
	"slices"
	"time"

	"github.com/headgate/headgate/core/internal/algo"
	"github.com/headgate/headgate/core/internal/background"
	"github.com/headgate/headgate/core/internal/ledger"
	"github.com/headgate/headgate/core/internal/redisstore"
)

// askRedis decides a call's ops, by their failure policies where Redis does not,
// and leaves Redis charged for what was admitted and no more.
func (l *Limiter) askRedis(ctx context.Context, c *call) error {
	l.calls.Add(1)
	defer l.calls.Add(-1)
	unanswered, err := l.redis.DoAfter(ctx, c.spent, c.mode, c.ops)
	l.holdSlots(c.ops)
	if err == nil && firstErr(c.ops) != nil {
		l.fallBack(ctx, c)
	}
	admitted := err == nil && c.admitted()

	var refunds []algo.Op
	for i := range c.ops {
		op, p := &c.ops[i], &c.parts[i]
		shouldCount := admitted && op.Fits && c.mode == algo.Take
		if sent := findOp(unanswered, i); sent != nil || p.storeErr != nil {
			p.owed = l.putRightLater(op, shouldCount, sent)
			continue
		}
		if op.Charged && !shouldCount {
			refunds = append(refunds, l.uncharge(op))
		}
		if err == nil && op.Kind != algo.InFlight {
			recentlyOverloaded := c.asked < time.Duration(l.overloadedUntil.Load())
			l.local.Remember(op, recentlyOverloaded)
		}
	}
	if len(refunds) > 0 {
		background.Await(l.giveBack(refunds), l.timeLeft(c))
	}
	return err
}

// holdSlots counts in this process the slots that Redis has granted.
// An op for which this process has no room is refused after all.
func (l *Limiter) holdSlots(ops []algo.Op) {
	for i := range ops {
		if op := &ops[i]; op.Charged && op.Kind == algo.InFlight {
			op.Fits = l.local.Hold(op)
			if !op.Fits {
				op.Used += op.Cost // like any charged op's, until it is given back
			}
		}
	}
}

// uncharge undoes in this process an op that Redis charged to a call that was refused. It returns the refund for Redis.
func (l *Limiter) uncharge(op *algo.Op) algo.Op {
	charged := op.Clone()
	if op.Kind == algo.InFlight && op.Fits {
		l.local.Do(algo.Settle, []algo.Op{op.Refund()})
	}
	op.Uncharge()
	return charged.Refund()
}

// findOp returns the op at index i if Redis may have applied it, and otherwise nil.
func findOp(unanswered []redisstore.Unanswered, i int) *redisstore.Unanswered {
	at := slices.IndexFunc(unanswered, func(u redisstore.Unanswered) bool { return u.Op == i })
	if at < 0 {
		return nil
	}
	return &unanswered[at]
}

// putRightLater sees to an op that Redis did not decide. sent is set if Redis may have charged it all the same.
// A quota ends up exact, and the account of what it owes is returned. For another limit, a charge that
// turns up later is given back if it took slots or should not count.
func (l *Limiter) putRightLater(op *algo.Op, shouldCount bool, sent *redisstore.Unanswered) *ledger.Account {
	switch {
	case op.Kind == algo.Quota && shouldCount:
		return l.ledger.OweUsage(op, sent)
	case sent == nil: // Redis never charged it, so there is nothing to take back
	case op.Kind == algo.Quota:
		l.ledger.TakeBack(op, algo.Take, sent)
	case op.Kind == algo.InFlight || !shouldCount:
		charge := op.Clone()
		sent.Then(func(fate redisstore.Fate, outcome algo.Outcome) {
			// Freeing slots that were never taken does no harm.
			if fate == redisstore.Applied || (fate == redisstore.Unknowable && charge.Kind == algo.InFlight) {
				charge.Outcome = outcome
				l.giveBack([]algo.Op{charge.Refund()})
			}
		})
	}
	return nil
}

// giveBack sends refunds in the background, and returns a channel that is closed when they are done.
func (l *Limiter) giveBack(refunds []algo.Op) <-chan struct{} {
	return l.background.Go(func() {
		_, _ = l.settleOnRedis(context.Background(), refunds) // a failure leaves the counter under its limit
	})
}

// settleOnRedis applies Settle ops. What Redis misses of quotas and of freed slots goes to the ledger.
func (l *Limiter) settleOnRedis(ctx context.Context, ops []algo.Op) (unanswered []redisstore.Unanswered, failure error) {
	l.calls.Add(1)
	defer l.calls.Add(-1)
	sent := append(make([]algo.Op, 0, 4), ops...)
	unanswered, err := l.redis.Do(ctx, algo.Settle, sent)
	l.forgetFloods(ops)
	if err != nil {
		return unanswered, err
	}
	for i := range ops {
		switch op := &ops[i]; {
		case sent[i].Err == nil:
		case op.Kind == algo.Quota:
			l.ledger.OweCorrection(op, findOp(unanswered, i))
		case op.Kind == algo.InFlight && op.Cost < 0:
			l.ledger.OweRelease(op)
		default:
			failure = sent[i].Err
		}
	}
	return unanswered, failure
}
