package core

import (
	"context"
	"fmt"
	"time"

	"github.com/headgate/headgate/core/internal/algo"
)

// Reset makes the checks' allowances whole, and lifts their lockouts and blocks. A [Quota] keeps
// its previous period. If Redis fails, it returns the error, and only [FailLocal] in this process sees the reset.
func (l *Limiter) Reset(ctx context.Context, checks ...Check) error {
	ops, err := l.prepare(ctx, verb{mode: algo.Reset}, checks, nil)
	if err != nil {
		return err
	}
	for i := range ops {
		if op := &ops[i]; l.redis != nil && op.Kind == algo.Quota {
			done := l.ledger.HoldForReset(op)
			defer func() { done(op.Charged) }()
		}
	}
	return l.changeBoth(ctx, algo.Reset, ops)
}

// Block refuses the checks' callers for d, in every process that shares the store, and leaves their
// usage as it is. If one is blocked or locked out already, the later end wins. [Limiter.Unblock] lifts a block.
//
// It takes any limit but [InFlight] and [Unlimited]. If Redis fails, it returns the error, and only
// [FailLocal] in this process is sure to see the block.
func (l *Limiter) Block(ctx context.Context, d time.Duration, checks ...Check) error {
	if d <= 0 || d > MaxPeriod {
		return fmt.Errorf("headgate: a block of %v must be above zero and at most 5 years; Unblock lifts one", d)
	}
	ops, err := l.prepare(ctx, verb{mode: algo.Block}, checks, nil)
	if err != nil {
		return err
	}
	for i := range ops {
		ops[i].Cost = micros(d)
	}
	return l.changeBoth(ctx, algo.Block, ops)
}

// Unblock lifts the checks' blocks and lockouts, and leaves their usage as it is. It takes the limits that
// [Limiter.Block] does. If Redis fails, it returns the error, and only [FailLocal] in this process sees the change.
func (l *Limiter) Unblock(ctx context.Context, checks ...Check) error {
	ops, err := l.prepare(ctx, verb{mode: algo.Unblock}, checks, nil)
	if err != nil {
		return err
	}
	return l.changeBoth(ctx, algo.Unblock, ops)
}

// changed makes a change to the ops' counters apply at once in this process.
func (l *Limiter) changed(ctx context.Context, ops []algo.Op) {
	l.awaitBriefly(ctx, l.dropSlices(ops))
	l.forgetFloods(ops)
	l.lines.wakeFirst(ops)
}

// changeBoth applies ops in this process and in Redis, so that they hold here even if Redis fails.
func (l *Limiter) changeBoth(ctx context.Context, mode algo.Mode, ops []algo.Op) error {
	defer l.changed(ctx, ops)
	l.local.Do(mode, ops)
	if l.redis == nil {
		return nil
	}
	clearOutcomes(ops)
	if _, err := l.redis.Do(ctx, mode, ops); err != nil {
		return err
	}
	return firstErr(ops)
}

// Adjust adds by to what a caller has used, even past the limit. A negative by credits the caller, down
// to 0, and lifts a lockout if that leaves room. The check's Cost is ignored.
//
// It takes any limit but [InFlight] and [Unlimited]. If Redis fails, it returns the error. A [Quota] is then
// put back as it was once Redis returns, so the call can be made again; another limit may have been adjusted.
func (l *Limiter) Adjust(ctx context.Context, by int64, check Check) error {
	if by < -MaxCount || by > MaxCount {
		return fmt.Errorf("headgate: check %q: an adjustment of %d must be from -10^15 to 10^15", check.Name, by)
	}
	ops, err := l.prepare(ctx, verb{mode: algo.Adjust}, []Check{check}, nil)
	if err != nil || by == 0 {
		return err
	}
	op := &ops[0]
	op.Cost = by
	defer l.changed(ctx, ops)
	if l.redis != nil {
		l.awaitBriefly(ctx, l.dropSlices(ops)) // first, since a credit stops at 0
		if err := l.ledger.PayNow(op); err != nil && by < 0 {
			return err
		}
		unanswered, err := l.redis.DoAt(ctx, algo.Adjust, l.redis.Key(op), op)
		if len(unanswered) > 0 && op.Kind == algo.Quota {
			l.ledger.TakeBack(op, algo.Adjust, &unanswered[0])
		}
		if err != nil {
			return err
		}
	}
	l.local.Do(algo.Adjust, ops)
	return nil
}

// PeriodUsage is what a caller used in one period of a [Quota]. The period holds Start and not End.
type PeriodUsage struct {
	Start, End time.Time
	Used       int64
}

// Usage returns what a caller has used of a [Quota] in the present period and in the one before, and
// charges nothing. Usage that arrives late, after an outage or from a long request, is added to the period
// in which it was admitted. There is no failure policy: if Redis fails, it returns the error.
func (l *Limiter) Usage(ctx context.Context, check Check) (current, previous PeriodUsage, err error) {
	ops, err := l.prepare(ctx, verb{mode: algo.Usage}, []Check{check}, nil)
	if err != nil {
		return current, previous, err
	}
	op := &ops[0]
	l.awaitBriefly(ctx, l.dropSlices(ops))
	if l.redis == nil {
		l.local.Do(algo.Usage, ops)
	} else if _, err := l.redis.DoAt(ctx, algo.Usage, l.redis.Key(op), op); err != nil {
		return current, previous, err
	}
	now, before := op.Periods()
	inZone := func(p algo.Bounds, used int64) PeriodUsage {
		zone := op.Calendar.Location()
		return PeriodUsage{time.UnixMicro(p.From).In(zone), time.UnixMicro(p.Until).In(zone), used}
	}
	return inZone(now, op.Used), inZone(before, op.Previous.Used), nil
}
