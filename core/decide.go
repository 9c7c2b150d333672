package core

import (
	"context"
	"time"

	"github.com/headgate/headgate/core/internal/algo"
)

// run is the way of every decision but Allow's short one. It decides checks into d, waits for room if they may,
// and tells the hooks. r, if not nil, gets the charges.
func (l *Limiter) run(ctx context.Context, v verb, checks []Check, d *Decision, r *Reservation) error {
	observed := l.observed && v.mode == algo.Take
	var start time.Duration
	if observed {
		start = time.Since(epoch)
	}
	ops, err := l.prepare(ctx, v, checks, room[algo.Op](len(checks))[:0])
	if err != nil {
		return err
	}
	c := call{verb: v, checks: checks, results: room[Decision](len(checks)), ops: ops, parts: room[part](len(ops))}
	c.begin()

	var waited time.Duration
	if c.mayWait() {
		waited, err = l.wait(ctx, &c, d)
	} else {
		err = l.decide(ctx, &c, nil, d)
	}
	if err != nil {
		return err
	}

	if r != nil && d.Allowed {
		r.record(&c)
	}
	if !d.Allowed && v.mode == algo.Take && l.redis != nil {
		l.recordRefusals(&c)
	}
	if observed {
		l.publish(ctx, d, checks, c.results, time.Since(epoch)-start-waited, waited)
	}
	return nil
}

// decide makes one try at a call. w is its place in line, if it has waited.
func (l *Limiter) decide(ctx context.Context, c *call, w *waiter, d *Decision) error {
	if l.lines.anyWaiting() {
		l.lines.holdBack(c, w, l.timeout)
	}
	if c.reserves {
		l.claimTentative(c)
	}
	var err error
	switch {
	case len(c.ops) == 0:
	case l.redis == nil:
		l.local.Do(c.mode, c.ops)
	default:
		err = l.decideWithRedis(ctx, c)
	}
	c.eachClaim((*claim).markAnswered)
	if err == nil {
		l.explain(c)
		c.answer(d)
	}
	if err != nil || !d.Allowed {
		c.eachClaim((*claim).end)
	}
	return err
}

// explain turns each op's outcome into its check's decision.
func (l *Limiter) explain(c *call) {
	for i := range c.ops {
		op, p := &c.ops[i], &c.parts[i]
		d := &c.results[p.check]
		if p.backlog.cost > 0 {
			op.Spec = c.checks[p.check].Limit.spec // it was held back under a lower limit
		}
		d.describe(op, p.storeErr)
		p.backlog.explain(op, d)
		if l.claims.anyOpen() {
			l.shortenWait(op, p.claim, d, l.timeLeft(c))
		}
	}
}

// answer gives each check its own decision, and d that of the whole call.
func (c *call) answer(d *Decision) {
	if len(c.checks) == 0 {
		*d = unlimited("")
	}
	for i := range c.checks {
		own := &c.results[i]
		if c.checks[i].Result != nil {
			*c.checks[i].Result = *own
		}
		if i == 0 {
			*d = *own
		} else {
			d.merge(own)
		}
	}
}

// recordRefusals adds the checks that were refused for their limits to the operator's record.
func (l *Limiter) recordRefusals(c *call) {
	for i := range c.ops {
		op, d := &c.ops[i], &c.results[c.parts[i].check]
		if op.Err == nil && (d.Reason == OverLimit || d.Reason == TooCostly) {
			l.refused.Add(l.local.Identify(op), op)
		}
	}
}

// epoch makes timing one reading of the monotonic clock, where time.Now takes two.
var epoch = time.Now()

// now reads the monotonic clock.
func (l *Limiter) now() time.Duration {
	if l.clock != nil {
		return time.Duration(l.clock()) * time.Microsecond
	}
	return time.Since(epoch)
}

// timeLeft returns how much of its timeout a call has not used. Without Redis there is nothing to wait for.
func (l *Limiter) timeLeft(c *call) time.Duration {
	if l.redis == nil {
		return 0
	}
	return l.timeout - c.spent - (l.now() - c.asked)
}
