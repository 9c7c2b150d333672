package core_test

import (
	"bytes"
	"context"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/internal/testsupport/redistest"
)

// patient is a timeout that a healthy server meets even on a busy machine.
const patient = 10 * time.Second

var ctx = context.Background()

var algorithms = map[string]func(int64, time.Duration) core.Limit{
	"TokenBucket":   core.TokenBucket,
	"FixedWindow":   core.FixedWindow,
	"SlidingWindow": core.SlidingWindow,
	"SlidingLog":    core.SlidingLog,
}

type clock struct{ micros atomic.Int64 }

func newClock() *clock {
	c := new(clock)
	c.set(time.Date(2031, time.March, 5, 12, 0, 0, 0, time.UTC))
	return c
}

func (c *clock) set(t time.Time)     { c.micros.Store(t.UnixMicro()) }
func (c *clock) add(d time.Duration) { c.micros.Add(d.Microseconds()) }
func (c *clock) now() time.Time      { return time.UnixMicro(c.micros.Load()) }

// limiter is a core.Limiter whose calls fail the test on an error.
type limiter struct {
	*core.Limiter
	t   *testing.T
	log *logBuffer
}

// open returns a limiter that is closed at cleanup. A nil clock is the real one.
func open(t *testing.T, cfg core.Config, c *clock) limiter {
	t.Helper()
	log := new(logBuffer)
	cfg.Logger = slog.New(slog.NewTextHandler(log, nil))
	if cfg.Timeout == 0 {
		cfg.Timeout = patient
	}
	var now func() int64
	if c != nil {
		now = c.micros.Load
	}
	l, err := core.NewWithClock(cfg, now)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, l.Close()) })
	return limiter{l, t, log}
}

func (l limiter) allow(checks ...core.Check) core.Decision {
	l.t.Helper()
	d, err := l.Allow(ctx, checks...)
	assert.NoError(l.t, err)
	return d
}

func (l limiter) peek(checks ...core.Check) core.Decision {
	l.t.Helper()
	d, err := l.Peek(ctx, checks...)
	assert.NoError(l.t, err)
	return d
}

// reserve's slots are released at cleanup.
func (l limiter) reserve(checks ...core.Check) *core.Reservation {
	l.t.Helper()
	r, err := l.Reserve(ctx, checks...)
	require.NoError(l.t, err)
	l.t.Cleanup(r.Release)
	return r
}

func (l limiter) settle(r *core.Reservation, costs ...int64) {
	l.t.Helper()
	assert.NoError(l.t, r.Settle(ctx, costs...))
}

func (l limiter) usage(check core.Check) (current, previous core.PeriodUsage) {
	l.t.Helper()
	current, previous, err := l.Usage(ctx, check)
	assert.NoError(l.t, err)
	return current, previous
}

// countingLimits are n a day, of each kind that can be settled.
func countingLimits(n int64) []core.Limit {
	return []core.Limit{
		core.TokenBucket(n, day), core.FixedWindow(n, day), core.SlidingWindow(n, day), core.SlidingLog(n, day), core.Quota(n, core.Day),
	}
}

// admitted makes n calls in turn, and counts those allowed.
func (l limiter) admitted(n int, checks ...core.Check) (count int) {
	l.t.Helper()
	for range n {
		if l.allow(checks...).Allowed {
			count++
		}
	}
	return count
}

// recovers waits until Redis decides c again.
func (l limiter) recovers(c core.Check) {
	l.t.Helper()
	require.Eventually(l.t, func() bool { return l.peek(c).StoreErr == nil }, 30*time.Second, 10*time.Millisecond)
}

// onBothStores runs story in process and on Redis, under a clock that it moves.
func onBothStores(t *testing.T, story func(t *testing.T, l limiter, c *clock)) {
	t.Helper()
	t.Run("memory", func(t *testing.T) {
		c := newClock()
		story(t, open(t, core.Config{}, c), c)
	})
	t.Run("redis", func(t *testing.T) {
		c := newClock()
		l := open(t, core.Config{Redis: redistest.Start(t).Client()}, c)
		story(t, l, c)
		assert.Empty(t, l.log.String(), "Redis must have decided all of it")
	})
}

// forEveryAlgorithm is onBothStores with a check of n per period, for each algorithm.
func forEveryAlgorithm(t *testing.T, n int64, per time.Duration, story func(t *testing.T, l limiter, c *clock, check core.Check)) {
	t.Helper()
	onBothStores(t, func(t *testing.T, l limiter, c *clock) {
		for name, algorithm := range algorithms {
			t.Run(name, func(t *testing.T) {
				story(t, limiter{l.Limiter, t, l.log}, c, core.Check{Name: "rule", Key: "alice", Limit: algorithm(n, per)})
			})
		}
	})
}

// forEveryKind is onBothStores with a check for each of countingLimits.
func forEveryKind(t *testing.T, n int64, story func(t *testing.T, l limiter, c *clock, check core.Check)) {
	t.Helper()
	onBothStores(t, func(t *testing.T, l limiter, c *clock) {
		for _, limit := range countingLimits(n) {
			t.Run(limit.String(), func(t *testing.T) {
				c.set(c.now().Truncate(day).Add(day))
				story(t, limiter{l.Limiter, t, l.log}, c, core.Check{Name: "rule", Key: "alice", Limit: limit})
			})
		}
	})
}

func costing(c core.Check, cost int64) core.Check {
	c.Cost = cost
	return c
}

// closedAfter is a policy that runs a function in the middle of the call, and then fails closed.
type closedAfter func()

func (f closedAfter) Fallback(core.Failure) core.Fallback {
	f()
	return core.FailClosed
}

// together runs f on n goroutines, and waits for them.
func together(n int, f func(i int)) {
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { f(i) })
	}
	wg.Wait()
}

type logBuffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.String()
}

func (b *logBuffer) errors() int { return strings.Count(b.String(), "level=ERROR") }
