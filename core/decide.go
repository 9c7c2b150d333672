package core

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/headgate/headgate/core/internal/algo"
	"github.com/headgate/headgate/core/internal/shortcut"
)

// verb is how the public methods differ.
type verb struct {
	mode        algo.Mode
	wait        bool
	reservation *Reservation
	mayWait     bool    // so a refusal is not final
	waiter      *waiter // once the call stands in line
}

// call decides, waits if asked to, and tells the hooks.
func (l *Limiter) call(ctx context.Context, v verb, checks []Check, d *Decision) error {
	waits := v.wait
	for i := range checks {
		waits = waits || (checks[i].MaxWait > 0 && v.mode == algo.Take)
	}
	var room []algo.Op // on the stack, for a usual call
	if len(checks) == 1 {
		room = make([]algo.Op, 0, 1)
	} else {
		room = make([]algo.Op, 0, 4)
	}
	observed := l.observed && v.mode == algo.Take
	if !observed && !waits {
		return l.decide(ctx, v, checks, room, d, nil)
	}

	e, start := events.Get().(*Event), time.Since(epoch)
	defer events.Put(e)
	e.Results = slices.Grow(e.Results[:0], len(checks))[:len(checks)]
	var waited time.Duration
	var err error
	if waits {
		v.mayWait = true
		waited, err = l.wait(ctx, v, checks, room, d, e.Results)
		if err == nil {
			l.recordRefusals(checks, e.Results)
		}
	} else {
		err = l.decide(ctx, v, checks, room, d, e.Results)
	}
	if err == nil && observed {
		e.Decision = *d
		e.Checks = append(e.Checks[:0], checks...)
		e.Took = time.Since(epoch) - start - waited
		e.Waited = waited
		l.publish(ctx, e)
	}
	return err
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

// decide is the path of every decision but Allow's short one. results, if not nil, gets each check's.
func (l *Limiter) decide(ctx context.Context, v verb, checks []Check, room []algo.Op, d *Decision, results []Decision) error {
	ops, err := l.prepare(ctx, v, checks, room)
	if err != nil {
		return err
	}
	var ahead []backlog
	if l.lines.anyWaiting() {
		ahead = l.lines.ahead(ops, v.waiter, l.timeout)
		for i := range ahead {
			ahead[i].holdBack(&ops[i])
		}
	}
	var claimed []*claim
	if v.reservation != nil {
		claimed = l.claimTentative(checks, ops)
	}
	var misses []miss
	var few [4]*shortcut.Slice
	from := slices.Grow(few[:0], len(ops))[:len(ops)]
	switch {
	case len(ops) == 0:
	case l.redis == nil:
		l.local.Do(v.mode, ops)
	default:
		misses, err = l.decideShared(ctx, v.mode, checks, ops, from)
	}
	markAnswered(claimed)
	if err != nil {
		endClaims(claimed)
		return err
	}

	if len(checks) == 0 {
		*d = unlimited("")
	}
	admitted := v.reservation != nil && v.mode == algo.Take && allFit(ops)
	var later Decision
	own, next := d, 0
	for i := range checks {
		c := &checks[i]
		if c.Limit.unlimited {
			*own = unlimited(c.Name)
		} else {
			op := &ops[next]
			var m miss
			if misses != nil {
				m = misses[next]
			}
			if ahead != nil && ahead[next].cost > 0 {
				op.Spec = c.Limit.spec
			}
			own.describe(op, m.cause)
			if ahead != nil {
				ahead[next].explain(op, own)
			}
			if claimed != nil {
				l.shortenWait(op, claimed[next], own)
			} else if l.claims.anyOpen() {
				l.shortenWait(op, nil, own)
			}
			if !own.Allowed && v.mode == algo.Take && !v.mayWait {
				l.recordRefusal(op, own)
			}
			if admitted && op.Fits {
				v.reservation.record(i, op, m, from[next])
			}
			next++
		}
		if c.Result != nil {
			*c.Result = *own
		}
		if results != nil {
			results[i] = *own
		}
		if i > 0 {
			d.merge(own)
		}
		own = &later
	}
	if admitted {
		v.reservation.claims = claimed
	} else {
		endClaims(claimed)
	}
	return nil
}

// prepare validates checks, and appends an op to ops for each that has a limit.
func (l *Limiter) prepare(ctx context.Context, v verb, checks []Check, ops []algo.Op) ([]algo.Op, error) {
	if len(checks) > MaxChecks {
		return nil, fmt.Errorf("headgate: %d checks in one call, and the most is %d", len(checks), MaxChecks)
	}
	for i := range checks {
		c := &checks[i]
		if !c.plain() || v.mode == algo.Usage {
			if err := c.validate(v); err != nil {
				return nil, fmt.Errorf("headgate: check %q: %w", c.Name, err)
			}
		}
		if c.Limit.unlimited {
			continue
		}
		ops = slices.Grow(ops, 1)[:len(ops)+1]
		op := &ops[len(ops)-1]
		c.fill(op)
		if op.Kind == algo.InFlight {
			op.Lease = rand.Uint64()
		}
		for j := range len(ops) - 1 {
			if op.Counter() == ops[j].Counter() {
				return nil, fmt.Errorf("headgate: check %q: two checks in one call share a counter; name them apart, or add up their costs", c.Name)
			}
		}
	}
	if l.closed.Load() {
		return nil, ErrClosed
	}
	return ops, ctx.Err()
}

// plain reports whether c is valid for every verb but Usage, has a counter, and never waits.
func (c *Check) plain() bool {
	kind := c.Limit.spec.Kind
	return kind != 0 && kind != algo.InFlight && c.Cost >= 0 && c.MaxWait == 0 && c.MaxQueue == 0
}

func (c *Check) fill(op *algo.Op) {
	op.Name, op.Key, op.Spec = c.Name, c.Key, c.Limit.spec
	op.Cost = min(max(c.Cost, 1), MaxCount+1) // any more is as costly, and this is exact in Lua
}

func (c *Check) validate(v verb) error {
	switch {
	case c.Cost < 0:
		return fmt.Errorf("the cost is %d, and must not be negative", c.Cost)
	case c.MaxWait < 0 || c.MaxQueue < 0:
		return errors.New("MaxWait and MaxQueue must not be negative")
	case c.Limit.spec.Kind != algo.InFlight:
		return cmp.Or(c.Limit.Validate(), c.Limit.validateFor(v.mode))
	case v.mode == algo.Take && v.reservation == nil:
		return errors.New("an InFlight limit needs Reserve or Acquire, so that its slots can be released")
	case c.MaxWait > 0:
		return errors.New("an InFlight limit takes no MaxWait, since nobody knows when a slot will be free")
	case c.Cost > algo.MaxSlots && c.Cost <= c.Limit.spec.Cap:
		return fmt.Errorf("it takes %d slots, and the most is %d", c.Cost, algo.MaxSlots)
	}
	return c.Limit.validateFor(v.mode)
}

func firstErr(ops []algo.Op) error {
	for i := range ops {
		if ops[i].Err != nil {
			return ops[i].Err
		}
	}
	return nil
}
