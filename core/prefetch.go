package core

import (
	"context"
	"time"

	"github.com/headgate/headgate/core/internal/algo"
)

const (
	// slicePatience is the part of the timeout that a call may wait for a slice. Redis gets the rest.
	slicePatience = 8
	// retryWithin is the part of the timeout after which a refused call has no time for a second round trip.
	retryWithin = 4
)

// takeWithSlices decides a Take while this process prefetches some counters.
func (l *Limiter) takeWithSlices(ctx context.Context, c *call) error {
	if len(c.ops) > 1 {
		// It may have to give back what it takes from a slice, so Close must wait for it.
		l.calls.Add(1)
		defer l.calls.Add(-1)
		if l.closed.Load() {
			return ErrClosed
		}
	}
	if err := l.takeFromSlicesAndRedis(ctx, c); err != nil || c.admitted() {
		return err
	}
	// A slice that was fetched while the call was on its way may have the last units.
	fetches := l.slicesOfRefused(c)
	if fetches == nil {
		return nil
	}
	spent := l.timeout - l.timeLeft(c)
	if spent > l.timeout/retryWithin {
		return nil
	}
	c.spent = spent
	l.awaitSlices(ctx, c, fetches)
	clearOutcomes(c.ops)
	return l.takeFromSlicesAndRedis(ctx, c)
}

// takeFromSlicesAndRedis charges what it can to slices, and the rest in Redis. A refused call keeps nothing of a slice.
func (l *Limiter) takeFromSlicesAndRedis(ctx context.Context, c *call) error {
	served, pending := l.takeFromSlices(c)
	if len(pending) > 0 {
		l.awaitSlices(ctx, c, pending)
		served, _ = l.takeFromSlices(c)
	}
	switch served {
	case len(c.ops):
		return nil
	case 0:
		return l.askAndLearn(ctx, c)
	}
	rest := c.subset(func(p part) bool { return p.slice == nil })
	err := l.askAndLearn(ctx, &rest)
	c.update(&rest)
	if err != nil || !c.admitted() {
		l.returnToSlices(c)
	}
	return err
}

// takeFromSlices charges to slices the ops that have none yet. It returns how many have one now, and what is worth waiting for.
func (l *Limiter) takeFromSlices(c *call) (served int, pending []<-chan struct{}) {
	for i := range c.ops {
		op, p := &c.ops[i], &c.parts[i]
		var wait <-chan struct{}
		if op.Prefetch && p.slice == nil {
			p.slice, wait = l.prefetcher.Take(l.local.Identify(op), op, c.asked)
		}
		if p.slice != nil {
			served++
		}
		if wait != nil {
			pending = append(pending, wait)
		}
	}
	return served, pending
}

// returnToSlices undoes what a call took from slices.
func (l *Limiter) returnToSlices(c *call) {
	for i := range c.ops {
		op, p := &c.ops[i], &c.parts[i]
		if p.slice != nil {
			l.prefetcher.Return(p.slice, op.Cost)
			p.slice = nil
			op.Uncharge()
		}
	}
}

// slicesOfRefused returns the fetches of the slices that could serve the refused ops.
// It returns nil if one of them has no slice, or if Redis is failing.
func (l *Limiter) slicesOfRefused(c *call) (fetches []<-chan struct{}) {
	for i := range c.ops {
		op := &c.ops[i]
		if c.parts[i].storeErr != nil {
			return nil
		}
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

// heldSlice returns nil unless this process has units of op's counter, or is fetching some. The channel is closed once it has them.
func (l *Limiter) heldSlice(op *algo.Op) (fetched <-chan struct{}) {
	if !op.Prefetch {
		return nil
	}
	return l.prefetcher.Held(l.local.Identify(op))
}

// dropSlices gives back what this process holds of the ops' counters, so that Redis has their true counts.
// It returns the refunds that are worth waiting for.
func (l *Limiter) dropSlices(ops []algo.Op) (pending []<-chan struct{}) {
	if !l.prefetcher.Any() {
		return nil
	}
	for i := range ops {
		if refunded := l.prefetcher.Drop(l.local.Identify(&ops[i])); refunded != nil {
			pending = append(pending, refunded)
		}
	}
	return pending
}

// awaitSlices is awaitBriefly as a step of a call, which takes it off the call's timeout.
func (l *Limiter) awaitSlices(ctx context.Context, c *call, pending []<-chan struct{}) {
	if len(pending) > 0 {
		c.spent += l.awaitBriefly(ctx, pending)
		c.asked = l.now()
	}
}

// awaitBriefly waits a little for the fetches and refunds of slices, and returns how long that was.
func (l *Limiter) awaitBriefly(ctx context.Context, pending []<-chan struct{}) time.Duration {
	if len(pending) == 0 {
		return 0
	}
	start, patience := time.Now(), l.prefetcher.Patience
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
	c := call{
		verb:   verb{mode: algo.Take},
		checks: []Check{{OnFailure: FailClosed}},
		ops:    []algo.Op{*op},
		parts:  []part{{}},
		asked:  l.now(),
	}
	err := l.askRedis(context.Background(), &c)
	op.Outcome = c.ops[0].Outcome
	return err == nil && op.Charged
}

// refundSlice gives Redis back units of a slice. A failure leaves the counter under its limit, or for a quota goes to the ledger.
func (l *Limiter) refundSlice(refund algo.Op) {
	refund.Spec = refund.ForCorrection()
	l.local.RememberSettle(&refund)
	_, _ = l.settleOnRedis(context.Background(), []algo.Op{refund})
}
