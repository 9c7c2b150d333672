package core_test

import (
	"context"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
)

func TestOnePerPeriod(t *testing.T) {
	forEveryAlgorithm(t, 1, 10*time.Second, func(t *testing.T, l limiter, _ *clock, check core.Check) {
		first, second := l.allow(check), l.allow(check)
		assert.True(t, first.Allowed)
		assert.Zero(t, first.Remaining)
		assert.False(t, second.Allowed)
		assert.Equal(t, core.OverLimit, second.Reason)
		assert.InDelta(t, 10*time.Second, second.RetryAfter, float64(time.Microsecond))
	})
}

func TestHitsInOneInstantEachCount(t *testing.T) {
	forEveryAlgorithm(t, 5, time.Minute, func(t *testing.T, l limiter, _ *clock, check core.Check) {
		assert.Equal(t, 5, l.admitted(9, check))
	})
}

func TestRetryAfterIsExact(t *testing.T) {
	forEveryAlgorithm(t, 7, time.Minute, func(t *testing.T, l limiter, c *clock, check core.Check) {
		for l.allow(check).Allowed {
			c.add(1300 * time.Millisecond)
		}
		c.add(l.allow(costing(check, 3)).RetryAfter - time.Microsecond)
		assert.False(t, l.allow(costing(check, 3)).Allowed)
		c.add(time.Microsecond)
		assert.True(t, l.allow(costing(check, 3)).Allowed)
	})
}

func TestClientOverItsRateStillGetsItsRate(t *testing.T) {
	forEveryAlgorithm(t, 5, 10*time.Second, func(t *testing.T, l limiter, c *clock, check core.Check) {
		admitted := 0
		for range 600 {
			admitted += l.admitted(1, check)
			c.add(time.Second)
		}
		assert.InDelta(t, 302, admitted, 2)
	})
}

func TestRefusalCostsNothing(t *testing.T) {
	forEveryAlgorithm(t, 10, time.Minute, func(t *testing.T, l limiter, _ *clock, check core.Check) {
		l.allow(costing(check, 8))
		d := l.allow(costing(check, 5))
		assert.False(t, d.Allowed)
		assert.EqualValues(t, 2, d.Remaining)
		assert.Equal(t, 2, l.admitted(5, check))
	})
}

func TestNotNowIsNotNever(t *testing.T) {
	forEveryAlgorithm(t, 10, time.Minute, func(t *testing.T, l limiter, _ *clock, check core.Check) {
		l.allow(check)
		whole := l.allow(costing(check, 10))
		assert.Equal(t, core.OverLimit, whole.Reason)
		assert.Positive(t, whole.RetryAfter)
		for _, cost := range []int64{11, math.MaxInt64} {
			never := l.allow(costing(check, cost))
			assert.Equal(t, core.TooCostly, never.Reason)
			assert.Zero(t, never.RetryAfter)
			assert.EqualValues(t, 9, never.Remaining)
		}
	})
}

func TestZeroRefusesAll(t *testing.T) {
	forEveryAlgorithm(t, 0, time.Minute, func(t *testing.T, l limiter, _ *clock, check core.Check) {
		assert.Equal(t, core.TooCostly, l.allow(check).Reason)
	})
}

func TestChecksAreChargedTogether(t *testing.T) {
	forEveryAlgorithm(t, 10, time.Minute, func(t *testing.T, l limiter, _ *clock, group core.Check) {
		var own core.Decision
		group.Result = &own
		route := core.Check{Name: "route", Key: t.Name(), Limit: core.FixedWindow(3, time.Minute)}
		assert.Equal(t, 3, l.admitted(5, group, route))
		assert.Equal(t, "route", l.allow(group, route).Name)
		assert.True(t, own.Allowed, "the group had room")
		assert.EqualValues(t, 7, own.Remaining)
	})
}

func TestDecisionDescribesTheTightestCheck(t *testing.T) {
	onBothStores(t, func(t *testing.T, l limiter, _ *clock) {
		checks := []core.Check{
			{Name: "none", Limit: core.Unlimited()},
			{Name: "roomy", Limit: core.FixedWindow(9, 24*time.Hour)},
			{Name: "second", Limit: core.FixedWindow(2, time.Second)},
			{Name: "hour", Limit: core.FixedWindow(5, time.Hour), Cost: 2},
			{Name: "trial", Limit: core.FixedWindow(1, 48*time.Hour).Shadow()},
		}
		assert.Equal(t, "second", l.allow(checks[:3]...).Name, "least left")
		assert.Equal(t, "hour", l.peek(costing(checks[3], 6), checks[2]).Name, "a refusal")
		assert.Equal(t, "roomy", l.peek(costing(checks[1], 5), checks[3]).Name, "fewest such calls left")
		l.allow(checks[3:]...)
		l.allow(checks...)
		d := l.allow(checks...)
		assert.Equal(t, "hour", d.Name, "longest wait")
		assert.Equal(t, time.Hour, d.RetryAfter)
	})
}

func TestChangedLimitKeepsUsage(t *testing.T) {
	onBothStores(t, func(t *testing.T, l limiter, _ *clock) {
		for name, algorithm := range algorithms {
			under := func(n int64) core.Check { return core.Check{Name: "plan", Limit: algorithm(n, time.Hour)} }
			require.True(t, l.allow(costing(under(100), 80)).Allowed, "%s has a counter of its own", name)
			assert.EqualValues(t, 120, l.peek(under(200)).Remaining, name)
			assert.EqualValues(t, 0, l.peek(under(50)).Remaining, name)
			assert.EqualValues(t, 100, l.peek(core.Check{Name: "plan", Limit: algorithm(100, time.Minute)}).Remaining, name)
		}
	})
}

func TestFixedWindowEndsOnTime(t *testing.T) {
	onBothStores(t, func(t *testing.T, l limiter, c *clock) {
		check, end := core.Check{Limit: core.FixedWindow(10, time.Minute)}, c.now().Add(time.Minute)
		for range 10 {
			assert.Equal(t, end, l.allow(check).ResetAt)
			c.add(2 * time.Second)
		}
		assert.Equal(t, 40*time.Second, l.allow(check).RetryAfter)
		c.set(end)
		assert.EqualValues(t, 9, l.allow(check).Remaining)
	})
}

func TestPollingEarnsWhatWaitingEarns(t *testing.T) {
	onBothStores(t, func(t *testing.T, l limiter, c *clock) {
		check := core.Check{Limit: core.TokenBucket(3, time.Second).WithBurst(2)}
		admitted := l.admitted(5, check)
		for range 1000 {
			c.add(10 * time.Millisecond)
			admitted += l.admitted(1, check)
		}
		assert.Equal(t, 2+30, admitted)
	})
}

func TestHugeBudgetOverALeapYear(t *testing.T) {
	const n, year = 1_000_000_000_000, 366 * 24 * time.Hour
	forEveryAlgorithm(t, n, year, func(t *testing.T, l limiter, c *clock, check core.Check) {
		assert.EqualValues(t, 1, l.allow(costing(check, n-1)).Remaining)
		assert.Equal(t, 1, l.admitted(2, check))
		c.add(l.peek(check).ResetAfter - time.Microsecond)
		assert.False(t, l.allow(costing(check, n)).Allowed)
		c.add(time.Microsecond)
		assert.True(t, l.allow(costing(check, n)).Allowed)
	})
}

func TestPeekAndReset(t *testing.T) {
	forEveryAlgorithm(t, 2, time.Minute, func(t *testing.T, l limiter, _ *clock, check core.Check) {
		assert.EqualValues(t, 2, l.peek(check).Remaining)
		assert.Equal(t, 2, l.admitted(2, check))
		assert.Equal(t, l.allow(check), l.peek(check))
		require.NoError(t, l.Reset(ctx, check))
		assert.Equal(t, 2, l.admitted(3, check))
	})
}

func TestShadowCountsAndNeverRefuses(t *testing.T) {
	forEveryAlgorithm(t, 2, time.Minute, func(t *testing.T, l limiter, _ *clock, check core.Check) {
		shadow := check
		shadow.Limit = check.Limit.Shadow()
		assert.False(t, l.allow(shadow).ShadowRefused)
		assert.Equal(t, 5, l.admitted(5, shadow))
		d := l.allow(shadow)
		assert.True(t, d.Shadow && d.ShadowRefused)
		assert.False(t, l.peek(check).Allowed, "enforcing it carries on from the count")
	})
}

func TestDifferentKeysNeverShareACounter(t *testing.T) {
	long := strings.Repeat("k", 1<<20)
	texts := []string{"", "%", "%25", "a", "a:", ":a", "a}", "}", "{}", "a}b", "b", "a b", "a%20b", "\x00", "é", "#", long, long + "x"}
	onBothStores(t, func(t *testing.T, l limiter, _ *clock) {
		for _, name := range texts[:len(texts)-1] {
			for _, key := range texts {
				check := core.Check{Name: name, Key: key, Limit: core.FixedWindow(1, time.Hour)}
				require.Equal(t, 1, l.admitted(2, check), "%.9q %.9q", name, key)
			}
		}
	})
}

func TestBadChecksAreErrors(t *testing.T) {
	ok := core.Check{Name: "ok", Limit: core.FixedWindow(1, time.Second)}
	// Nothing listens there: Redis must not be asked.
	l := open(t, core.Config{Redis: redis.NewClient(&redis.Options{Addr: "127.0.0.1:0"}), OnFailure: core.FailOpen}, nil)
	for want, checks := range map[string][]core.Check{
		"must not be negative": {costing(ok, -1)},
		"no limit is set":      {ok, {Name: "zero"}},
		"the period is 0s":     {{Limit: core.SlidingLog(1, 0)}},
		"to 5 years":           {{Limit: core.SlidingLog(1, core.MaxPeriod+1)}},
		"the count is -1":      {{Limit: core.TokenBucket(-1, time.Second).WithBurst(2).Shadow()}},
		"from 0 to 10^15":      {{Limit: core.FixedWindow(core.MaxCount+1, time.Second)}},
		"the burst is 0":       {{Limit: core.TokenBucket(1, time.Second).WithBurst(0)}},
		"only a token bucket":  {{Limit: ok.Limit.WithBurst(2)}},
		"over 100 years":       {{Limit: core.TokenBucket(1, time.Hour).WithBurst(core.MaxCount)}},
		"share a counter":      {ok, ok},
		"the most is 64":       make([]core.Check, core.MaxChecks+1),
	} {
		d, err := l.Allow(ctx, checks...)
		assert.ErrorContains(t, err, want)
		assert.False(t, d.Allowed)
	}
	assert.Empty(t, l.log.String())
}

func TestErrorsOfTheCaller(t *testing.T) {
	onBothStores(t, func(t *testing.T, l limiter, _ *clock) {
		check := core.Check{Limit: core.FixedWindow(5, time.Minute)}
		gone, cancel := context.WithCancel(ctx)
		cancel()
		_, err := l.Allow(gone, check)
		require.ErrorIs(t, err, context.Canceled)
		assert.EqualValues(t, 5, l.peek(check).Remaining)

		require.NoError(t, l.Close())
		_, err = l.Allow(ctx, check)
		assert.ErrorIs(t, err, core.ErrClosed)
	})
}

func TestBadConfigs(t *testing.T) {
	for want, cfg := range map[string]core.Config{
		"nil *redis.Client": {Redis: (*redis.Client)(nil)},
		"brace":             {Prefix: "{app}"},
		"250ns":             {Timeout: 250},
		"instances":         {Instances: -1},
		"keys":              {MaxKeys: -1},
	} {
		_, err := core.New(cfg)
		assert.ErrorContains(t, err, want)
	}
}

func TestDecisionHookSeesEveryCheck(t *testing.T) {
	var seen []string
	hook := core.Hooks{Decision: func(_ context.Context, e core.Event) {
		for i, c := range e.Checks {
			seen = append(seen, c.Key+" "+e.Results[i].Reason.String()+" in "+e.Decision.Reason.String())
		}
	}}
	l := open(t, core.Config{Hooks: []core.Hooks{{}, hook}}, nil)
	checks := []core.Check{{Key: "a", Limit: core.Unlimited()}, {Key: "b", Limit: core.FixedWindow(1, time.Hour)}}
	l.admitted(2, checks...)
	l.peek(checks...)
	assert.Equal(t, []string{
		"a allowed in allowed", "b allowed in allowed", "a allowed in over_limit", "b over_limit in over_limit",
	}, seen)
}
