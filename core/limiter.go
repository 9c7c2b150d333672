// Package core decides whether work may go ahead under rate limits, which it
// counts in Redis or in this process. It knows nothing of HTTP, and serves jobs
// and queues as well as package gate.
package core

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/headgate/headgate/core/internal/algo"
	"github.com/headgate/headgate/core/internal/memstore"
	"github.com/headgate/headgate/core/internal/redisstore"
)

var (
	// ErrClosed is returned by a limiter that was closed.
	ErrClosed = algo.ErrClosed
	// ErrOverloaded is the StoreErr of a call that was refused, whatever its
	// policy, because more were waiting than Redis could serve in time, or
	// because every counter that fits in this process is used up.
	ErrOverloaded = algo.ErrOverloaded
)

// Limiter decides checks. It is safe for concurrent use, and one is enough for
// a process: calls that wait for Redis at the same time share a round trip.
type Limiter struct {
	redis     *redisstore.Store // nil counts in local alone
	local     *memstore.Store
	onFailure FailurePolicy
	instances int64
	logger    *slog.Logger
	hooks     []Hooks
	observed  bool // there is a Decision hook
	closed    atomic.Bool
}

// Allow charges all of the checks if each has room, and otherwise none.
//
// A refusal is no error, and nor is a failure of Redis: see [Decision.StoreErr].
// The error is for a bad check, a closed limiter, or ctx ending.
func (l *Limiter) Allow(ctx context.Context, checks ...Check) (d Decision, err error) {
	err = l.call(ctx, algo.Take, checks, &d)
	return d, err
}

// Peek returns what Allow would decide, and charges nothing. Remaining is what is left now.
func (l *Limiter) Peek(ctx context.Context, checks ...Check) (d Decision, err error) {
	err = l.call(ctx, algo.Peek, checks, &d)
	return d, err
}

// Reset makes the checks' allowances whole. If Redis fails, it returns the error.
func (l *Limiter) Reset(ctx context.Context, checks ...Check) error {
	ops, _, err := l.prepare(ctx, checks, nil)
	if err != nil || len(ops) == 0 {
		return err
	}
	l.local.Do(algo.Reset, ops)
	if l.redis == nil {
		return nil
	}
	if err := l.redis.Do(ctx, algo.Reset, ops); err != nil {
		return err
	}
	return firstErr(ops)
}

// Close answers the calls under way and stops the limiter's goroutines. It
// leaves the Redis client open.
func (l *Limiter) Close() error {
	if !l.closed.Swap(true) && l.redis != nil {
		l.redis.Close()
	}
	return nil
}

// call keeps the ops of a usual call on the stack, and tells the hooks.
func (l *Limiter) call(ctx context.Context, mode algo.Mode, checks []Check, d *Decision) error {
	var room []algo.Op
	if len(checks) == 1 {
		room = make([]algo.Op, 0, 1)
	} else {
		room = make([]algo.Op, 0, 4)
	}
	if !l.observed || mode == algo.Peek {
		return l.decide(ctx, mode, checks, room, d, nil)
	}
	e, start := events.Get().(*Event), time.Now()
	e.Results = slices.Grow(e.Results[:0], len(checks))[:len(checks)]
	if err := l.decide(ctx, mode, checks, room, d, e.Results); err != nil {
		return err
	}
	e.Decision, e.Checks, e.Took = *d, append(e.Checks[:0], checks...), time.Since(start)
	l.publish(ctx, e)
	return nil
}

// decide is the one path of every decision. results, if not nil, gets each check's.
func (l *Limiter) decide(ctx context.Context, mode algo.Mode, checks []Check, room []algo.Op, d *Decision, results []Decision) error {
	ops, limited, err := l.prepare(ctx, checks, room)
	if err != nil {
		return err
	}
	var causes []error
	switch {
	case len(ops) == 0:
	case l.redis == nil:
		l.local.Do(mode, ops)
	default:
		if err := l.redis.Do(ctx, mode, ops); err != nil {
			return err
		}
		if firstErr(ops) != nil {
			causes = make([]error, len(ops))
			l.fallBack(ctx, mode, limited, ops, causes)
		}
		for i := range ops {
			if causes == nil || causes[i] == nil {
				l.remember(&ops[i])
			}
		}
	}

	if len(checks) == 0 {
		*d = unlimited("")
	}
	var later Decision
	own, next := d, 0
	for i := range checks {
		c := &checks[i]
		switch {
		case c.Limit.unlimited:
			*own = unlimited(c.Name)
		case causes == nil:
			own.describe(&ops[next], nil)
			next++
		default:
			own.describe(&ops[next], causes[next])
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
	return nil
}

// prepare validates checks, and appends an op to ops for each that has a limit.
// It returns those checks too.
func (l *Limiter) prepare(ctx context.Context, checks []Check, ops []algo.Op) ([]algo.Op, []Check, error) {
	if len(checks) > MaxChecks {
		return nil, nil, fmt.Errorf("headgate: %d checks in one call, and the most is %d", len(checks), MaxChecks)
	}
	for i := range checks {
		c := &checks[i]
		if c.Cost < 0 {
			return nil, nil, fmt.Errorf("headgate: check %q: the cost is %d, and must not be negative", c.Name, c.Cost)
		}
		if c.Limit.unlimited {
			continue
		}
		if c.Limit.spec.Kind == 0 {
			return nil, nil, fmt.Errorf("headgate: check %q: %w", c.Name, c.Limit.Validate())
		}
		ops = slices.Grow(ops, 1)[:len(ops)+1]
		op := &ops[len(ops)-1]
		// Any cost past MaxCount is as costly as the next, and this one is exact in Lua.
		op.Name, op.Key, op.Spec, op.Cost = c.Name, c.Key, c.Limit.spec, min(max(c.Cost, 1), MaxCount+1)
		for j := range len(ops) - 1 {
			if op.SameCounter(&ops[j]) {
				return nil, nil, fmt.Errorf("headgate: check %q: two checks in one call share a counter; name them apart, or add up their costs", c.Name)
			}
		}
	}
	if l.closed.Load() {
		return nil, nil, ErrClosed
	}
	if len(ops) < len(checks) && l.redis != nil {
		checks = slices.DeleteFunc(slices.Clone(checks), func(c Check) bool { return c.Limit.unlimited })
	}
	return ops, checks, ctx.Err()
}

func firstErr(ops []algo.Op) error {
	for i := range ops {
		if ops[i].Err != nil {
			return ops[i].Err
		}
	}
	return nil
}
