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
	defer func() { l.lines.leave(v.waiter) }()
	for {
		if err := l.decide(ctx, v, checks, room, d, results); err != nil || d.Reason != OverLimit {
			return err
		}
		left := timeLeft(ctx, v, start, checks, results)
		if d.RetryAfter > left {
			return nil
		}
		if v.waiter == nil {
			v.waiter = l.lines.newWaiter(!v.wait)
		}
		if v.waiter == nil {
			return nil
		}
		first, ok := l.lines.stand(v.waiter, checks, results, d.RetryAfter, left-d.RetryAfter)
		if !ok {
			return nil
		}
		pause := left // those ahead wake it
		if first {
			pause = d.RetryAfter
		}
		if err := l.sleep(ctx, pause, v.waiter.wake); err != nil {
			return err
		}
	}
}

// timeLeft returns how much longer a refused call may wait, which its least patient refusing check decides.
func timeLeft(ctx context.Context, v verb, start time.Time, checks []Check, results []Decision) time.Duration {
	left := duration(algo.Forever)
	if deadline, ok := ctx.Deadline(); ok {
		left = time.Until(deadline)
	}
	for i := range checks {
		if !results[i].Allowed && !v.wait {
			left = min(left, checks[i].MaxWait-time.Since(start))
		}
	}
	return left
}

// sleep ends early on a word from wake.
func (l *Limiter) sleep(ctx context.Context, d time.Duration, wake <-chan struct{}) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-wake:
	case <-ctx.Done():
		return ctx.Err()
	case <-l.done:
		return ErrClosed
	}
	return nil
}
