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
)

// Check asks for Cost units of Key's allowance under a Limit.
//
// Its counter is named by Name, Key, the algorithm and the period. The count is
// not part of that: with 80 used, a limit raised from 100 to 200 leaves 120.
type Check struct {
	Name, Key string // any text, of any length
	Limit     Limit
	Cost      int64         // 0 means 1
	OnFailure FailurePolicy // nil means the limiter's

	// MaxWait is how long Allow and Reserve may wait, as [Limiter.Wait] does, before
	// this check refuses them. At most MaxQueue (default 100) of this process's
	// calls wait for one counter, and 10,000 in all.
	MaxWait  time.Duration
	MaxQueue int

	// Tentative says that the cost may well be given back, and that the reservation is sure to be settled or
	// released. While such charges in this process are all that is in its way, another call is told to retry
	// in a second, and MaxWait waits for them. Only Reserve heeds it.
	Tentative bool

	// Result, if set, receives this check's own decision. There, Allowed says
	// whether this check had room, even if another one refused the call.
	Result *Decision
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
		for j := range len(ops) - 1 {
			if op.Counter() == ops[j].Counter() {
				return nil, fmt.Errorf("headgate: check %q: two checks in one call share a counter; name them apart, or add up their costs", c.Name)
			}
		}
	}
	return ops, l.usable(ctx)
}

// usable says why a call cannot go on, if it cannot.
func (l *Limiter) usable(ctx context.Context) error {
	if l.closed.Load() {
		return ErrClosed
	}
	return ctx.Err()
}

// plain reports whether c is valid for every verb but Usage, has a counter, and never waits.
func (c *Check) plain() bool {
	kind := c.Limit.spec.Kind
	return kind != 0 && kind != algo.InFlight && c.Cost >= 0 && c.MaxWait == 0 && c.MaxQueue == 0
}

// fill makes a zero op ask what c does.
func (c *Check) fill(op *algo.Op) {
	op.Name, op.Key, op.Spec = c.Name, c.Key, c.Limit.spec
	op.Cost = min(max(c.Cost, 1), MaxCount+1) // any more is as costly, and this is exact in Lua
	if op.Kind == algo.InFlight {
		op.Lease = rand.Uint64()
	}
}

func (c *Check) validate(v verb) error {
	switch {
	case c.Cost < 0:
		return fmt.Errorf("the cost is %d, and must not be negative", c.Cost)
	case c.MaxWait < 0 || c.MaxQueue < 0:
		return errors.New("MaxWait and MaxQueue must not be negative")
	case c.Limit.spec.Kind != algo.InFlight:
		return cmp.Or(c.Limit.Validate(), c.Limit.validateFor(v.mode))
	case v.mode == algo.Take && !v.reserves:
		return errors.New("an InFlight limit needs Reserve or Acquire, so that its slots can be released")
	case c.MaxWait > 0:
		return errors.New("an InFlight limit takes no MaxWait, since nobody knows when a slot will be free")
	case c.Cost > algo.MaxSlots && c.Cost <= c.Limit.spec.Cap:
		return fmt.Errorf("it takes %d slots, and the most is %d", c.Cost, algo.MaxSlots)
	}
	return c.Limit.validateFor(v.mode)
}

// validateFor says why a valid limit does not suit a mode, if it does not.
func (l Limit) validateFor(mode algo.Mode) error {
	switch {
	case mode == algo.Usage && l.spec.Kind != algo.Quota:
		return fmt.Errorf("only a quota has periods, and this is %s; Peek tells what is used now", l)
	case mode != algo.Block && mode != algo.Unblock && mode != algo.Adjust:
		return nil
	case l.unlimited:
		return errors.New("an Unlimited check has no counter to adjust or block")
	case l.spec.Kind == algo.InFlight:
		return errors.New("an InFlight limit counts only the slots that are held, and cannot be adjusted or blocked")
	}
	return nil
}
