package core

import (
	"context"
	"slices"
	"time"

	"github.com/headgate/headgate/core/internal/algo"
	"github.com/headgate/headgate/core/internal/shortcut"
)

// slicePatience is the part of the timeout that a call may wait for a slice. Redis gets the rest.
const slicePatience = 8

// decideShared decides ops that are counted in Redis, with no round trip where it can.
// For each op that it charges to a slice, it sets that in from.
func (l *Limiter) decideShared(ctx context.Context, mode algo.Mode, checks []Check, ops []algo.Op, from []*shortcut.Slice) ([]miss, error) {
	now := l.now()
	if mode == algo.Peek {
		return l.decideOnRedis(ctx, mode, checks, ops, now, l.dropSlices(ctx, ops))
	}
	if l.refusals.Any() {
		if l.refuseFromMemory(ops, now) {
			return nil, nil
		}
		for i := range ops {
			ops[i].Outcome = algo.Outcome{}
		}
	}
	if !l.slices.Any() {
		return l.decideOnRedis(ctx, mode, checks, ops, now, 0)
	}

	var waited time.Duration
	served, pending := l.takeFromSlices(ops, from, now)
	if len(pending) > 0 {
		waited = l.awaitSlices(ctx, pending)
		now = l.now()
		served, _ = l.takeFromSlices(ops, from, now)
	}
	switch served {
	case len(ops):
		return nil, nil
	case 0:
		return l.decideOnRedis(ctx, mode, checks, ops, now, waited)
	default:
		return l.decideRest(ctx, checks, ops, from, waited)
	}
}

// refuseFromMemory decides a call if Redis has just refused one of its ops, and would again.
// The other ops get the figures that this process last heard. If it reports false, the outcomes are void.
func (l *Limiter) refuseFromMemory(ops []algo.Op, now time.Duration) bool {
	var refused uint64 // a bit for each op
	askRedis := false
	for i := range ops {
		switch l.refusals.Judge(l.local.Identify(&ops[i]), &ops[i], now) {
		case shortcut.Refused:
			refused |= 1 << i
		case shortcut.AskRedis:
			askRedis = true
		case shortcut.Unknown:
		}
	}
	if refused == 0 || askRedis {
		return false
	}
	for i := range ops {
		if refused&(1<<i) != 0 {
			continue
		}
		l.local.Do(algo.Peek, ops[i:i+1])
		// If this one seems used up too, its wait may be the longer, and only Redis knows it.
		if op := &ops[i]; !op.Fits && canFlood(op) {
			return false
		}
	}
	return true
}

// canFlood reports whether op's refusals may be remembered. A shadow limit refuses nobody, and slots come free at any moment.
func canFlood(op *algo.Op) bool { return !op.Shadow && op.Kind != algo.InFlight }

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
	l.calls.Add(1)
	defer l.calls.Add(-1)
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
	start, patience := time.Now(), l.timeout/slicePatience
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

// learn tells the shortcuts of Redis's answer to a Take.
func (l *Limiter) learn(op *algo.Op, asked time.Duration) {
	mayFlood := canFlood(op) && (!op.Fits || l.refusals.Any())
	if !mayFlood && !op.Prefetch {
		return
	}
	id, trip := l.local.Identify(op), shortcut.Trip{Asked: asked, Answered: l.now()}
	if mayFlood {
		l.refusals.Learn(id, op, trip)
	}
	if op.Prefetch {
		l.slices.Learn(id, op, trip)
	}
}

// forgetRefusals makes a change that this process has made to the ops' counters apply at once.
func (l *Limiter) forgetRefusals(ops []algo.Op) {
	if !l.refusals.Any() {
		return
	}
	for i := range ops {
		l.refusals.Forget(l.local.Identify(&ops[i]))
	}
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

// withLimits lines checks up with their ops: an unlimited check has none.
func withLimits(checks []Check) []Check {
	isUnlimited := func(c Check) bool { return c.Limit.unlimited }
	if !slices.ContainsFunc(checks, isUnlimited) {
		return checks
	}
	return slices.DeleteFunc(slices.Clone(checks), isUnlimited)
}
