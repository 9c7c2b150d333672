package core

import (
	"context"
	"slices"
	"time"

	"github.com/headgate/headgate/core/internal/algo"
	"github.com/headgate/headgate/core/internal/shortcut"
)

// decideShared decides ops that are counted in Redis, with no round trip where it can.
// For each op that it charges to a slice, it sets that in from. The answers are in ops, and it returns as decideOnRedis does.
func (l *Limiter) decideShared(ctx context.Context, mode algo.Mode, checks []Check, ops []algo.Op, from []*shortcut.Slice) ([]miss, error) {
	start := l.now()
	if mode == algo.Peek {
		return l.decideOnRedis(ctx, mode, checks, ops, start, l.dropSlices(ctx, ops))
	}
	if l.refusals.Any() {
		if l.refuseFromMemory(ops, start) {
			return nil, nil
		}
		clearOutcomes(ops)
	}
	if !l.slices.Any() {
		return l.decideOnRedis(ctx, mode, checks, ops, start, 0)
	}
	if len(ops) > 1 {
		// It may have to give back what it takes from a slice, so Close must wait for it.
		l.calls.Add(1)
		defer l.calls.Add(-1)
		if l.closed.Load() {
			return nil, ErrClosed
		}
	}

	misses, err := l.decideWithSlices(ctx, checks, ops, from, start, 0)
	if err != nil || misses != nil || allFit(ops) {
		return misses, err
	}
	// A slice that was fetched while the call was on its way may have the last units.
	held := l.slicesOfRefused(ops)
	if held == nil || l.now()-start > l.timeout/4 {
		return nil, nil
	}
	waited := l.now() - start + l.awaitSlices(ctx, held)
	clearOutcomes(ops)
	clear(from)
	return l.decideWithSlices(ctx, checks, ops, from, l.now(), waited)
}

func clearOutcomes(ops []algo.Op) {
	for i := range ops {
		ops[i].Outcome = algo.Outcome{}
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
			if l.heldSlice(&ops[i]) != nil {
				return false
			}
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

// withLimits lines checks up with their ops: an unlimited check has none.
func withLimits(checks []Check) []Check {
	isUnlimited := func(c Check) bool { return c.Limit.unlimited }
	if !slices.ContainsFunc(checks, isUnlimited) {
		return checks
	}
	return slices.DeleteFunc(slices.Clone(checks), isUnlimited)
}
