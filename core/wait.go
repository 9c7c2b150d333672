package core

import (
	"context"
	"fmt"
	"time"

	"github.com/headgate/headgate/core/internal/algo"
)

// Wait blocks until the checks are admitted, and otherwise returns an error: at
// once if they can never fit, if ctx's deadline is too near, or if they fail closed.
//
// It does not poll. This process's waiters on one counter form a line, and only the first asks again, when
// its RetryAfter is over. No later call in this process takes what they are waiting for.
func (l *Limiter) Wait(ctx context.Context, checks ...Check) (d Decision, err error) {
	if err = l.call(ctx, verb{mode: algo.Take, wait: true}, checks, &d); err != nil {
		return d, err
	}
	switch d.Reason {
	case OverLimit:
		err = fmt.Errorf("headgate: check %q would wait at least %v: %w", d.Name, d.RetryAfter, context.DeadlineExceeded)
	case TooCostly:
		err = fmt.Errorf("headgate: check %q costs more than its limit ever allows", d.Name)
	case Unavailable:
		err = fmt.Errorf("headgate: check %q cannot be decided: %w", d.Name, d.StoreErr)
	}
	return d, err
}

// wait decides again and again, until the call is admitted or not worth waiting for.
func (l *Limiter) wait(ctx context.Context, v verb, checks []Check, room []algo.Op, d *Decision, results []Decision) error {
	start := time.Now()
	var mine *place
	defer func() { l.lines.leave(mine) }()
	for {
		if err := l.decideInTurn(ctx, v, checks, room, d, results, mine); err != nil || d.Reason != OverLimit {
			return err
		}
		left, slowest := timeLeft(ctx, v, start, checks, d, results)
		if d.RetryAfter > left {
			return nil
		}
		if id := lineOf(slowest); mine == nil || mine.line != id {
			l.lines.leave(mine)
			mine = l.lines.join(id, slowest, !v.wait, left-d.RetryAfter)
			if mine == nil {
				return nil
			}
		}
		pause, turn := d.RetryAfter, l.lines.rest(mine, d.RetryAfter)
		if turn != nil {
			pause = left
		}
		if err := l.sleep(ctx, pause, turn); err != nil {
			return err
		}
	}
}

// timeLeft returns how much longer a refused call may wait, which its least patient refusing check
// decides, and the check that refuses it for longest.
func timeLeft(ctx context.Context, v verb, start time.Time, checks []Check, d *Decision, results []Decision) (left time.Duration, slowest *Check) {
	left = duration(algo.Forever)
	if deadline, ok := ctx.Deadline(); ok {
		left = time.Until(deadline)
	}
	for i := range checks {
		if results[i].Allowed {
			continue
		}
		if !v.wait {
			left = min(left, checks[i].MaxWait-time.Since(start))
		}
		if results[i].RetryAfter == d.RetryAfter {
			slowest = &checks[i]
		}
	}
	return left, slowest
}

// decideInTurn is decide, but refuses a call that would take what earlier ones are waiting for.
func (l *Limiter) decideInTurn(ctx context.Context, v verb, checks []Check, room []algo.Op, d *Decision, results []Decision, mine *place) error {
	ahead := l.lines.ahead(checks, mine)
	if ahead == nil {
		return l.decide(ctx, v, checks, room, d, results)
	}
	if _, err := l.prepare(ctx, v, checks, room); err != nil {
		return err
	}
	if err := l.decide(ctx, verb{mode: algo.Peek}, checks, room, d, results); err != nil {
		return err
	}
	for i := range checks {
		c, own := &checks[i], &results[i]
		if ahead[i].cost == 0 || own.Shadow || own.Reason != 0 || own.ResetAt.IsZero() {
			continue
		}
		if missing := ahead[i].cost + float64(max(c.Cost, 1)) - float64(own.Remaining+c.Limit.spec.Overage()); missing > 0 {
			own.Allowed, own.Reason, own.RetryAfter = false, OverLimit, ahead[i].timeFor(missing, c.Limit)
			if c.Result != nil {
				*c.Result = *own
			}
			d.merge(own)
		}
	}
	if !d.Allowed {
		return nil
	}
	return l.decide(ctx, v, checks, room, d, results)
}

// sleep ends early if turn closes.
func (l *Limiter) sleep(ctx context.Context, d time.Duration, turn <-chan struct{}) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-turn:
	case <-ctx.Done():
		return ctx.Err()
	case <-l.done:
		return ErrClosed
	}
	return nil
}
