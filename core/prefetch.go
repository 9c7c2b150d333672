package core

import (
	"context"
	"time"

	"github.com/headgate/headgate/core/internal/algo"
	"github.com/headgate/headgate/core/internal/shortcut"
)

// slicePatience is the part of the timeout that a call may wait for a slice. Redis gets the rest.
const slicePatience = 8

// decideWithSlices charges what it can to slices, and the rest in Redis. waited is how much of the timeout is used already.
func (l *Limiter) decideWithSlices(ctx context.Context, checks []Check, ops []algo.Op, from []*shortcut.Slice, now, waited time.Duration) ([]miss, error) {
	served, pending := l.takeFromSlices(ops, from, now)
	if len(pending) > 0 {
		waited += l.awaitSlices(ctx, pending)
		now = l.now()
		served, _ = l.takeFromSlices(ops, from, now)
	}
	switch served {
	case len(ops):
		return nil, nil
	case 0:
		return l.decideOnRedis(ctx, algo.Take, checks, ops, now, waited)
	default:
		return l.decideRest(ctx, checks, ops, from, waited)
	}
}

// slicesOfRefused returns the fetches of the slices that could serve the refused ops, or nil unless each has one.
func (l *Limiter) slicesOfRefused(ops []algo.Op) (fetches []<-chan struct{}) {
	for i := range ops {
		op := &ops[i]
		if op.Fits || op.Shadow {
			continue
		}
		fetched := l.heldSlice(op)
		if fetched == nil {
			return nil
		}
		fetches = append(fetches, fetched)
	}
	return fetches
}

// heldSlice is [shortcut.Slices.Held] for an op that may use slices.
func (l *Limiter) heldSlice(op *algo.Op) (fetched <-chan struct{}) {
	if !op.Prefetch {
		return nil
	}
	return l.slices.Held(l.local.Identify(op))
}

// takeFromSlices charges to slices the ops that have none yet. It returns how many have one now, and what is worth waiting for.
func (l *Limiter) takeFromSlices(ops []algo.Op, from []*shortcut.Slice, now time.Duration) (served int, pending []<-chan struct{}) {
	for i := range ops {
		op := &ops[i]
		var wait <-chan struct{}
		if op.Prefetch && from[i] == nil {
			from[i], wait = l.slices.Take(l.local.Identify(op), op, now)
		}
		if from[i] != nil {
			served++
		}
		if wait != nil {
			pending = append(pending, wait)
		}
	}
	return served, pending
}

// decideRest sends Redis the ops that no slice has served. If the call is not admitted, the others are put back.
func (l *Limiter) decideRest(ctx context.Context, checks []Check, ops []algo.Op, from []*shortcut.Slice, waited time.Duration) ([]miss, error) {
	checks = withLimits(checks)
	restChecks, rest, indexes := make([]Check, 0, 4), make([]algo.Op, 0, 4), make([]int, 0, 4)
	for i := range ops {
		if from[i] == nil {
			restChecks = append(restChecks, checks[i])
			rest = append(rest, ops[i])
			indexes = append(indexes, i)
		}
	}
	restMisses, err := l.decideOnRedis(ctx, algo.Take, restChecks, rest, l.now(), waited)
	var misses []miss
	if restMisses != nil {
		misses = make([]miss, len(ops))
	}
	for at, i := range indexes {
		ops[i].Outcome, ops[i].Cap = rest[at].Outcome, rest[at].Cap
		if restMisses != nil {
			misses[i] = restMisses[at]
		}
	}
	if err != nil || !allFit(rest) {
		l.putBack(ops, from)
	}
	return misses, err
}

// putBack undoes what ops took from slices.
func (l *Limiter) putBack(ops []algo.Op, from []*shortcut.Slice) {
	for i, slice := range from {
		if slice == nil {
			continue
		}
		op := &ops[i]
		if !l.slices.Correct(slice, -op.Cost) {
			refund := new(op.Clone()).Refund()
			refund.Outcome = slice.Charge()
			l.background.Go(func() { l.refundSlice(refund) })
		}
		op.Uncharge()
	}
}

// dropSlices gives back what this process holds of the ops' counters, so that Redis has their true counts.
// It returns how long it waited for that.
func (l *Limiter) dropSlices(ctx context.Context, ops []algo.Op) time.Duration {
	if !l.slices.Any() {
		return 0
	}
	var pending []<-chan struct{}
	for i := range ops {
		if refunded := l.slices.Drop(l.local.Identify(&ops[i])); refunded != nil {
			pending = append(pending, refunded)
		}
	}
	return l.awaitSlices(ctx, pending)
}

// awaitSlices waits a little for fetches and refunds, and returns how much of the timeout that has used.
func (l *Limiter) awaitSlices(ctx context.Context, pending []<-chan struct{}) time.Duration {
	if len(pending) == 0 {
		return 0
	}
	start, patience := time.Now(), l.slices.Patience
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for _, done := range pending {
		select {
		case <-done:
		case <-ctx.Done():
		}
	}
	return min(time.Since(start), patience) // any more means that the process was not running
}

// fetchSlice charges a slice in Redis. No policy stands in for it: the callers each meet their own.
func (l *Limiter) fetchSlice(op *algo.Op) bool {
	ops := []algo.Op{*op}
	ops[0].Prefetch = false // it is no call, so it says nothing of how busy the counter is
	misses, err := l.decideOnRedis(context.Background(), algo.Take, []Check{{OnFailure: FailClosed}}, ops, l.now(), 0)
	op.Outcome = ops[0].Outcome
	return err == nil && misses == nil && op.Charged
}

// refundSlice gives Redis back units of a slice. A failure leaves the counter under its limit, or for a quota goes to the ledger.
func (l *Limiter) refundSlice(refund algo.Op) {
	refund.Spec = refund.ForCorrection()
	l.local.RememberSettle(&refund)
	_, _ = l.settleOnRedis(context.Background(), []algo.Op{refund})
}
