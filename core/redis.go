package core

import (
	"context"
	"slices"
	"time"

	"github.com/headgate/headgate/core/internal/algo"
	"github.com/headgate/headgate/core/internal/background"
	"github.com/headgate/headgate/core/internal/redisstore"
)

// decideOnRedis decides ops, by their failure policies where Redis does not, and leaves Redis charged
// for what was admitted and no more. It returns nil if Redis decided all of them.
// start is the time now, and waited is how much of the timeout the call has used already.
func (l *Limiter) decideOnRedis(ctx context.Context, mode algo.Mode, checks []Check, ops []algo.Op, start, waited time.Duration) (misses []miss, err error) {
	l.calls.Add(1)
	defer l.calls.Add(-1)
	unanswered, err := l.redis.DoAfter(ctx, waited, mode, ops)
	held := l.holdSlots(ops)
	if err == nil && firstErr(ops) != nil {
		misses = l.fallBack(ctx, mode, checks, ops)
	}
	admitted := err == nil && allFit(ops)

	var back []algo.Op
	for i := range ops {
		op := &ops[i]
		doubt := doubtOf(unanswered, i)
		missed := doubt != nil || (misses != nil && misses[i].cause != nil)
		switch {
		case missed && mode == algo.Take && admitted && op.Fits && op.Kind == algo.Quota:
			misses[i].owed = l.ledger.OweUsage(op, doubt)
		case doubt != nil:
			l.undoIfLate(op, admitted && op.Fits, doubt)
		}
		if missed {
			continue
		}
		if op.Charged && (!admitted || !op.Fits) {
			back = append(back, new(op.Clone()).Refund())
			if held&(1<<i) != 0 {
				l.local.Do(algo.Settle, []algo.Op{op.Refund()})
			}
			op.Uncharge()
		}
		if err == nil && op.Kind != algo.InFlight {
			l.local.Remember(op, start < time.Duration(l.overloadedUntil.Load()))
		}
		if err == nil && mode == algo.Take {
			l.learn(op, start)
		}
	}
	if len(back) > 0 {
		background.Await(l.giveBack(back), l.timeout-waited-(l.now()-start))
	}
	return misses, err
}

// holdSlots counts in this process the slots that Redis has granted, and returns a bit for each such op.
// An op for which this process has no room is refused after all.
func (l *Limiter) holdSlots(ops []algo.Op) (held uint64) {
	for i := range ops {
		if op := &ops[i]; op.Charged && op.Kind == algo.InFlight {
			op.Fits = l.local.Hold(op)
			if op.Fits {
				held |= 1 << i
			} else {
				op.Used += op.Cost // like any charged op's, until it is given back
			}
		}
	}
	return held
}

func allFit(ops []algo.Op) bool {
	for i := range ops {
		if !ops[i].Fits && !ops[i].Shadow {
			return false
		}
	}
	return true
}

// doubtOf returns the op at index i if Redis may have applied it, and otherwise nil.
func doubtOf(unanswered []redisstore.Unanswered, i int) *redisstore.Unanswered {
	at := slices.IndexFunc(unanswered, func(u redisstore.Unanswered) bool { return u.Op == i })
	if at < 0 {
		return nil
	}
	return &unanswered[at]
}

// undoIfLate sees to a Take that Redis may yet turn out to have charged: its slots are then freed,
// and what was not admitted is refunded.
func (l *Limiter) undoIfLate(op *algo.Op, admitted bool, doubt *redisstore.Unanswered) {
	if op.Kind == algo.Quota {
		l.ledger.TakeBack(op, algo.Take, doubt)
		return
	}
	if admitted && op.Kind != algo.InFlight {
		return
	}
	late := op.Clone()
	doubt.Then(func(fate redisstore.Fate, outcome algo.Outcome) {
		// Freeing slots that were never taken does no harm.
		if fate == redisstore.Applied || (fate == redisstore.Unknowable && late.Kind == algo.InFlight) {
			late.Outcome = outcome
			l.giveBack([]algo.Op{late.Refund()})
		}
	})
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
	l.forgetRefusals(ops)
	if err != nil {
		return unanswered, err
	}
	for i := range ops {
		switch op := &ops[i]; {
		case sent[i].Err == nil:
		case op.Kind == algo.Quota:
			l.ledger.OweCorrection(op, doubtOf(unanswered, i))
		case op.Kind == algo.InFlight && op.Cost < 0:
			l.ledger.OweRelease(op)
		default:
			failure = sent[i].Err
		}
	}
	return unanswered, failure
}
