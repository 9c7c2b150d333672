package core

import (
	"context"

	"github.com/headgate/headgate/core/internal/algo"
	"github.com/headgate/headgate/core/internal/shortcut"
)

// decideWithRedis decides a call that is counted in Redis, with no round trip where it can.
func (l *Limiter) decideWithRedis(ctx context.Context, c *call) error {
	c.asked = l.now()
	if c.mode == algo.Peek {
		l.awaitSlices(ctx, c, l.dropSlices(c.ops))
		return l.askRedis(ctx, c)
	}
	if l.floods.Any() {
		if l.refuseFromMemory(c) {
			return nil
		}
		clearOutcomes(c.ops)
	}
	if l.prefetcher.Any() {
		return l.takeWithSlices(ctx, c)
	}
	return l.askAndLearn(ctx, c)
}

// askAndLearn is askRedis for a Take. The shortcuts learn from its answers which counters are busy.
func (l *Limiter) askAndLearn(ctx context.Context, c *call) error {
	if err := l.askRedis(ctx, c); err != nil {
		return err
	}
	for i := range c.ops {
		op := &c.ops[i]
		mayFlood := canFlood(op) && (!op.Fits || l.floods.Any())
		if c.parts[i].storeErr != nil || (!mayFlood && !op.Prefetch) {
			continue
		}
		id, trip := l.local.Identify(op), shortcut.Trip{Asked: c.asked, Answered: l.now()}
		if mayFlood {
			l.floods.Learn(id, op, trip)
		}
		if op.Prefetch {
			l.prefetcher.Learn(id, op, trip)
		}
	}
	return nil
}

// refuseFromMemory decides a call if Redis has just refused one of its ops, and would again.
// The other ops get the figures that this process last heard. If it reports false, the outcomes are void.
func (l *Limiter) refuseFromMemory(c *call) bool {
	var refused uint64 // a bit for each op
	mustAsk := false
	for i := range c.ops {
		op := &c.ops[i]
		switch l.floods.Judge(l.local.Identify(op), op, c.asked) {
		case shortcut.Refused:
			if l.heldSlice(op) != nil {
				return false
			}
			refused |= 1 << i
		case shortcut.AskRedis:
			mustAsk = true
		case shortcut.Unknown:
		}
	}
	if refused == 0 || mustAsk {
		return false
	}
	for i := range c.ops {
		if refused&(1<<i) != 0 {
			continue
		}
		l.local.Do(algo.Peek, c.ops[i:i+1])
		// If this one seems used up too, its wait may be the longer, and only Redis knows it.
		if op := &c.ops[i]; !op.Fits && canFlood(op) {
			return false
		}
	}
	return true
}

// canFlood reports whether op's refusals may be remembered. A shadow limit refuses nobody, and slots come free at any moment.
func canFlood(op *algo.Op) bool { return !op.Shadow && op.Kind != algo.InFlight }

// forgetFloods makes a change that this process has made to the ops' counters apply at once.
func (l *Limiter) forgetFloods(ops []algo.Op) {
	if !l.floods.Any() {
		return
	}
	for i := range ops {
		l.floods.Forget(l.local.Identify(&ops[i]))
	}
}
