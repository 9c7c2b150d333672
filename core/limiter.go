// Package core decides whether work may go ahead under rate limits, which it
// counts in Redis or in this process. It knows nothing of HTTP, and serves jobs
// and queues as well as package gate.
package core

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/headgate/headgate/core/internal/algo"
	"github.com/headgate/headgate/core/internal/ledger"
	"github.com/headgate/headgate/core/internal/memstore"
	"github.com/headgate/headgate/core/internal/redisstore"
)

var (
	// ErrClosed is returned by a limiter that was closed.
	ErrClosed = algo.ErrClosed
	// ErrOverloaded is the StoreErr of a check that its failure policy decided because more were
	// waiting than Redis could serve in time. It is also that of a check that was refused because
	// every counter that fits in this process is used up.
	ErrOverloaded = algo.ErrOverloaded
)

// Limiter decides checks. It is safe for concurrent use, and one is enough for
// a process: calls that wait for Redis at the same time share a round trip.
type Limiter struct {
	redis     *redisstore.Store // nil counts in local alone
	local     *memstore.Store
	timeout   time.Duration
	onFailure FailurePolicy
	instances int64
	logger    *slog.Logger
	hooks     []Hooks
	observed  bool           // there is a Decision hook
	ledger    *ledger.Ledger // nil without Redis
	lines     lines
	closed    atomic.Bool
	done      chan struct{}
}

// Allow charges all of the checks if each has room, and otherwise none.
//
// A refusal is no error, and nor is a failure of Redis: see [Decision.StoreErr].
// The error is for a bad check, a closed limiter, or ctx ending.
func (l *Limiter) Allow(ctx context.Context, checks ...Check) (d Decision, err error) {
	if len(checks) != 1 || l.redis != nil || l.observed || !checks[0].plain() || l.closed.Load() || ctx.Err() != nil {
		err = l.call(ctx, verb{mode: algo.Take}, checks, &d)
		return d, err
	}
	// In process, the general path's loops would be a quarter of the time.
	var ops [1]algo.Op
	c := &checks[0]
	c.fill(&ops[0])
	l.local.TakeOne(&ops)
	if d.describe(&ops[0], nil); c.Result != nil {
		*c.Result = d
	}
	return d, nil
}

// Peek returns what Allow would decide, and charges nothing. Remaining is what is left now.
func (l *Limiter) Peek(ctx context.Context, checks ...Check) (d Decision, err error) {
	err = l.call(ctx, verb{mode: algo.Peek}, checks, &d)
	return d, err
}

// Reset makes the checks' allowances whole, and lifts their lockouts. If Redis fails, it returns the error.
func (l *Limiter) Reset(ctx context.Context, checks ...Check) error {
	ops, err := l.prepare(ctx, verb{mode: algo.Reset}, checks, nil)
	if err != nil || len(ops) == 0 {
		return err
	}
	l.local.Do(algo.Reset, ops)
	if l.redis == nil {
		return nil
	}
	for i := range ops {
		if ops[i].Kind == algo.Quota {
			l.ledger.Forget(&ops[i])
		}
	}
	unanswered, err := l.redis.Do(ctx, algo.Reset, ops)
	l.ledger.Follow(unanswered)
	if err != nil {
		return err
	}
	return firstErr(ops)
}

// Close answers the calls under way and stops the limiter's goroutines. It
// leaves the Redis client open.
func (l *Limiter) Close() error {
	if l.closed.Swap(true) {
		return nil
	}
	close(l.done)
	if l.redis != nil {
		if lost := l.ledger.Close(time.Second); lost > 0 {
			l.Logger().Warn("headgate: closed before Redis was back, so some quota usage is lost", "counters", lost)
		}
		l.redis.Close()
	}
	return nil
}
