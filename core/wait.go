package core

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/headgate/headgate/core/internal/algo"
)

// Nothing tells when another process frees a slot, so the first waiter asks at intervals that double from firstPoll
// to lastPoll. Shorter ones load Redis, and longer ones leave a slot idle. A wait for tentative charges does the same.
const (
	firstPoll = 10 * time.Millisecond
	lastPoll  = 50 * time.Millisecond
)

// Why [Limiter.Wait] or [Limiter.Acquire] gave up. Each comes wrapped, with the check's name.
var (
	// ErrWaitTooLong means that ctx's deadline would come first. It is a context.DeadlineExceeded too.
	ErrWaitTooLong = errors.New("the deadline would come first")
	// ErrTooCostly means that the cost is above the limit, so waiting cannot help.
	ErrTooCostly = errors.New("it costs more than its limit ever allows")
	// ErrUnavailable means that the store failed and the policy is to fail closed. The store's error is wrapped too.
	ErrUnavailable = errors.New("it cannot be decided")
)

// Wait blocks until the checks are admitted. Otherwise it returns ctx's error, [ErrClosed], or
// at once one of [ErrWaitTooLong], [ErrTooCostly] and [ErrUnavailable].
//
// This process's waiters on one counter form a line, and no later call in this process takes what they are waiting for.
// Only the first asks again: when its RetryAfter is over, or often while only [Check.Tentative] charges are in its way.
func (l *Limiter) Wait(ctx context.Context, checks ...Check) (d Decision, err error) {
	if err = l.run(ctx, verb{mode: algo.Take, waits: true}, checks, &d, nil); err != nil {
		return d, err
	}
	return d, d.asError()
}

// Acquire is [Limiter.Wait] for checks that may have [InFlight] limits. Their slots are held until release
// is called; calling it again does nothing. After an error nothing is charged or held, and release is nil.
//
// A release wakes this process's next waiter at once, and other processes find the slot by polling.
// Nobody knows when one will be free, so a wait for a slot lasts until ctx ends.
func (l *Limiter) Acquire(ctx context.Context, checks ...Check) (release func(), err error) {
	r, err := l.reserve(ctx, true, checks)
	if err != nil {
		return nil, err
	}
	if err := r.Decision.asError(); err != nil {
		return nil, err
	}
	return r.Release, nil
}

// asError returns a refusal as the error that [Limiter.Wait] gives for it, and otherwise nil.
func (d *Decision) asError() error {
	switch d.Reason {
	case OverLimit:
		return fmt.Errorf("headgate: check %q would wait at least %v, so %w: %w", d.Name, d.RetryAfter, ErrWaitTooLong, context.DeadlineExceeded)
	case TooCostly:
		return fmt.Errorf("headgate: check %q: %w", d.Name, ErrTooCostly)
	case Unavailable:
		return fmt.Errorf("headgate: check %q: %w: %w", d.Name, ErrUnavailable, d.StoreErr)
	default:
		return nil
	}
}

// mayWait reports whether a refusal need not be the call's answer.
func (c *call) mayWait() bool {
	for i := range c.checks {
		if c.checks[i].MaxWait > 0 {
			return c.mode == algo.Take
		}
	}
	return c.waits
}

// wait decides again and again, until the call is admitted or not worth waiting for.
// It returns the time from its start to that of the last try, or zero if it never slept.
func (l *Limiter) wait(ctx context.Context, c *call, d *Decision) (waited time.Duration, err error) {
	start, poll := time.Now(), firstPoll
	var w *waiter
	defer func() { l.lines.leave(w) }()
	for {
		if rest := l.restLeft(c.ops); rest > 0 && c.waits {
			if err := l.sleep(ctx, rest, nil); err != nil {
				return waited, err
			}
			waited = time.Since(start)
		}
		if err := l.decide(ctx, c, w, d); err != nil || d.Reason != OverLimit {
			return waited, err
		}
		certain := certainWait(c.results)
		left := c.patience(ctx, start)
		if certain > left || left <= 0 {
			return waited, nil
		}
		if w == nil {
			w = l.lines.newWaiter(c.checks, !c.waits)
		}
		if w == nil {
			return waited, nil
		}
		first, ok := l.lines.stand(w, c.results, certain, left-certain)
		if !ok {
			return waited, nil
		}
		var pause time.Duration
		switch {
		case !first:
			pause = left // those ahead wake it
		case certain > 0:
			pause = certain
		default:
			pause = min(poll-rand.N(poll/4), left) // not in step with other processes
			poll = min(2*poll, lastPoll)
		}
		if err := l.sleep(ctx, pause, w.wake); err != nil {
			return waited, err
		}
		waited = time.Since(start)
		c.restart()
	}
}

// certainWait returns how long a refused call is sure to be refused. Slots and tentative charges
// may come back at any moment, so their guesses are no reason to give up or to sleep.
func certainWait(results []Decision) (wait time.Duration) {
	for i := range results {
		if d := &results[i]; !d.Allowed && !d.isGuess() {
			wait = max(wait, d.RetryAfter)
		}
	}
	return wait
}

// patience returns how much longer a refused call may wait, which its least patient refusing check decides.
func (c *call) patience(ctx context.Context, start time.Time) time.Duration {
	left := duration(algo.Forever)
	if deadline, ok := ctx.Deadline(); ok {
		left = time.Until(deadline)
	}
	for i := range c.checks {
		if !c.results[i].Allowed && !c.waits {
			left = min(left, c.checks[i].MaxWait-time.Since(start))
		}
	}
	return left
}

// sleep ends early on a word from wake. It returns an error if the call cannot go on.
func (l *Limiter) sleep(ctx context.Context, d time.Duration, wake <-chan struct{}) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-wake:
	case <-ctx.Done():
	case <-l.done:
	}
	return l.usable(ctx)
}
