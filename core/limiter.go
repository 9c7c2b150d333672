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
	"github.com/headgate/headgate/core/internal/background"
	"github.com/headgate/headgate/core/internal/ledger"
	"github.com/headgate/headgate/core/internal/memstore"
	"github.com/headgate/headgate/core/internal/redisstore"
	"github.com/headgate/headgate/core/internal/refused"
	"github.com/headgate/headgate/core/internal/shortcut"
)

var (
	// ErrClosed is returned by a limiter that was closed.
	ErrClosed = algo.ErrClosed
	// ErrOverloaded is the StoreErr of a check that its failure policy decided because more were
	// waiting than Redis could serve in time.
	ErrOverloaded = algo.ErrOverloaded
)

// Limiter decides checks. It is safe for concurrent use, and one is enough for
// a process: calls that wait for Redis at the same time share a round trip.
type Limiter struct {
	timeout   time.Duration
	onFailure FailurePolicy
	logger    *slog.Logger
	hooks     []Hooks
	observed  bool         // there is a Decision hook
	clock     func() int64 // replaces the system's, in tests

	local  *memstore.Store // counts without Redis, and otherwise remembers Redis's answers
	lines  lines
	claims claims
	closed atomic.Bool
	done   chan struct{} // closed by Close

	// The rest is used only with Redis.
	redis           *redisstore.Store
	ledger          *ledger.Ledger
	refused         *refused.Record
	floods          shortcut.Floods
	prefetcher      shortcut.Prefetcher
	rests           rests
	background      background.Group
	calls           atomic.Int64 // that are on their way to Redis
	overloadedUntil atomic.Int64 // a reading of now
}

// Allow charges all of the checks if each has room, and otherwise none.
//
// A refusal is no error, and nor is a failure of Redis: see [Decision.StoreErr].
// The error is for a bad check, a closed limiter, or ctx ending.
func (l *Limiter) Allow(ctx context.Context, checks ...Check) (d Decision, err error) {
	simple := l.redis == nil && !l.observed && len(checks) == 1 && checks[0].plain()
	if !simple || l.lines.anyWaiting() || l.closed.Load() || ctx.Err() != nil {
		err = l.run(ctx, verb{mode: algo.Take}, checks, &d, nil)
		return d, err
	}
	// In process, the general path's loops would be a quarter of the time.
	var ops [1]algo.Op
	c := &checks[0]
	c.fill(&ops[0])
	l.local.TakeOne(&ops)
	d.describe(&ops[0], nil)
	if l.claims.anyOpen() {
		l.shortenWait(&ops[0], nil, &d, 0)
	}
	if c.Result != nil {
		*c.Result = d
	}
	return d, nil
}

// Peek returns what Allow would decide, and charges nothing. Remaining is what is left now.
func (l *Limiter) Peek(ctx context.Context, checks ...Check) (d Decision, err error) {
	err = l.run(ctx, verb{mode: algo.Peek}, checks, &d, nil)
	return d, err
}

// Close answers the calls under way, gives back what was prefetched, adds to Redis what it is owed after an outage,
// and stops the limiter's goroutines. If Redis is failing, it waits about a second for it. It leaves the Redis client open.
// Release slots first: one that is still held is free only when its lease ends, within 10 s.
func (l *Limiter) Close() error {
	if l.closed.Swap(true) {
		return nil
	}
	close(l.done)
	if l.redis == nil {
		return nil
	}
	l.prefetcher.Close()
	l.awaitCalls()
	l.background.Wait(l.timeout)
	lost := l.ledger.Close(time.Second)
	l.background.Wait(l.timeout) // late replies may have set off refunds
	if lost > 0 {
		l.Logger().Warn("headgate: closed before Redis was back, so some quota usage is lost", "counters", lost)
	}
	l.refused.Close(l.timeout)
	l.redis.Close()
	return nil
}

// awaitCalls waits for the calls that are on their way to Redis, since each may yet owe it something.
func (l *Limiter) awaitCalls() {
	giveUpAt := time.Now().Add(2 * l.timeout)
	for l.calls.Load() > 0 && time.Now().Before(giveUpAt) {
		time.Sleep(time.Millisecond)
	}
}

// warn logs a warning about a rule. With Redis it does not wait for the logger, as a decision has a timeout to keep.
func (l *Limiter) warn(message, rule string) {
	log := func() {
		l.Logger().Warn("headgate: "+message, "rule", rule, "fix", "raise Config.MaxKeys, or look for a flood of keys")
	}
	if l.redis == nil {
		log()
	} else {
		l.background.Go(log)
	}
}
