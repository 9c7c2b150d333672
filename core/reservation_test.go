package core_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/internal/testsupport/redistest"
)

func TestSettleAppliesOnceAndSurvivesItsContext(t *testing.T) {
	forEveryKind(t, 100, func(t *testing.T, l limiter, _ *clock, check core.Check) {
		other := core.Check{Name: t.Name(), Limit: core.FixedWindow(100, day)}
		r := l.reserve(costing(check, 40), core.Check{Limit: core.Unlimited()}, other)
		l.allow(check)
		assert.ErrorContains(t, r.Settle(ctx, 1), "1 costs for 3 checks")
		assert.ErrorContains(t, r.Settle(ctx, -1, 0, 0), "must be from 0")

		gone, cancel := context.WithCancel(ctx)
		cancel()
		require.NoError(t, r.Settle(gone, 15, 9, 0))
		assert.ErrorContains(t, r.Settle(ctx, 0, 0, 0), "settled already")
		assert.EqualValues(t, 16, l.peek(check).Used)
		assert.EqualValues(t, 0, l.peek(other).Used)

		l.settle(l.reserve(costing(check, 99)), 50)
		assert.EqualValues(t, 16, l.peek(check).Used, "a refused reservation settles nothing")
	})
}

func TestOverrunBecomesDebt(t *testing.T) {
	forEveryKind(t, 100, func(t *testing.T, l limiter, c *clock, check core.Check) {
		l.settle(l.reserve(costing(check, 10)), 250)
		d := l.allow(check)
		assert.EqualValues(t, 250, d.Used)
		assert.GreaterOrEqual(t, d.RetryAfter, day)
		c.add(d.RetryAfter)
		assert.True(t, l.allow(check).Allowed)
	})
}

func TestRefundNeverCreditsALaterWindow(t *testing.T) {
	forEveryKind(t, 100, func(t *testing.T, l limiter, c *clock, check core.Check) {
		late := l.reserve(costing(check, 50))
		c.add(2 * day)
		beforeReset := l.reserve(costing(check, 30))
		l.settle(late, 0)
		assert.EqualValues(t, 30, l.peek(check).Used)

		require.NoError(t, l.Reset(ctx, check))
		c.add(time.Microsecond)
		l.allow(costing(check, 5))
		l.settle(beforeReset, 0)
		assert.EqualValues(t, 5, l.peek(check).Used)
	})
}

func TestRefundCreatesNoKey(t *testing.T) {
	client := redistest.Start(t).Client()
	l := open(t, core.Config{Redis: client}, nil)
	for _, limit := range append(countingLimits(5), core.InFlight(5)) {
		r := l.reserve(core.Check{Limit: limit})
		require.NoError(t, client.FlushAll(ctx).Err())
		l.settle(r, 0)
		r.Release()
		assert.Zero(t, client.DBSize(ctx).Val(), limit)
	}
}

func TestLockout(t *testing.T) {
	forEveryKind(t, 3, func(t *testing.T, l limiter, c *clock, check core.Check) {
		check.Limit = check.Limit.WithLockout(5 * day)
		l.admitted(2, check)
		l.settle(l.reserve(check), 0)
		assert.False(t, l.peek(check).LockedOut, "a refunded request starts none")

		assert.True(t, l.allow(check).Allowed)
		c.add(3 * day)
		d := l.allow(check)
		assert.True(t, d.LockedOut)
		assert.Equal(t, 2*day, d.RetryAfter, "knocking does not prolong it")
		c.add(d.RetryAfter)
		assert.Equal(t, 3, l.admitted(5, check))

		require.NoError(t, l.Reset(ctx, check))
		l.admitted(2, check)
		slow := l.reserve(check)
		c.add(3 * day)
		l.settle(slow, 0)
		assert.True(t, l.allow(check).Allowed, "nor does one that is refunded after its window")
	})
}

func TestShortLockoutIsNoWayRoundTheLimit(t *testing.T) {
	forEveryKind(t, 3, func(t *testing.T, l limiter, c *clock, check core.Check) {
		check.Limit = check.Limit.WithLockout(time.Minute)
		l.admitted(3, check)
		c.add(2 * time.Minute)
		assert.False(t, l.allow(check).Allowed)
	})
}

func TestInFlight(t *testing.T) {
	onBothStores(t, func(t *testing.T, l limiter, _ *clock) {
		slots := core.Check{Limit: core.InFlight(3)}
		one, two := l.reserve(slots), l.reserve(costing(slots, 2))
		assert.Equal(t, core.OverLimit, l.reserve(slots).Decision.Reason)
		l.settle(two, 0)
		one.Release()
		one.Release()
		assert.EqualValues(t, 1, l.peek(slots).Remaining)

		assert.False(t, l.reserve(slots, core.Check{Limit: core.FixedWindow(0, day)}).Decision.Allowed)
		assert.EqualValues(t, 1, l.peek(slots).Remaining, "all or nothing")
		_, err := l.Allow(ctx, slots)
		assert.ErrorContains(t, err, "needs Reserve")
		_, err = l.Wait(ctx, slots)
		assert.ErrorContains(t, err, "needs Reserve")
	})
}

func TestSlotsLastWhileTheirProcessDoes(t *testing.T) {
	t.Parallel()
	client, c := redistest.Start(t).Client(), newClock()
	alive, killed := open(t, core.Config{Redis: client}, c), open(t, core.Config{Redis: client}, c)
	slots := core.Check{Key: "org", Limit: core.InFlight(2)}
	alive.reserve(slots)
	killed.reserve(slots)
	require.NoError(t, killed.Close()) // it renews nothing any more

	c.add(9 * time.Second)
	assert.EqualValues(t, 2, alive.peek(slots).Used)
	require.Eventually(t, func() bool {
		newest := client.ZRangeWithScores(ctx, "hg:{org}:i", -1, -1).Val()
		return len(newest) == 1 && int64(newest[0].Score) == c.now().Add(10*time.Second).UnixMilli()
	}, 30*time.Second, 50*time.Millisecond)
	c.add(2 * time.Second)
	assert.EqualValues(t, 1, alive.peek(slots).Used)
}

func slotsQuotaAndRefunds(t *testing.T, f fleet) {
	checks := []core.Check{
		{Name: t.Name(), Key: "org", Limit: core.InFlight(5)},
		{Name: t.Name(), Key: "org", Limit: core.Quota(1e6, core.Year).AnchoredAt(time.Now().Add(-day)), Cost: 100},
		{Name: t.Name(), Key: "all", Limit: core.SlidingLog(1e6, day).WithLockout(day), Cost: 10},
	}
	var inside, admitted atomic.Int64
	together(64, func(caller int) {
		for range 10 {
			l := f[caller%len(f)]
			r, err := l.Reserve(ctx, checks...)
			if assert.NoError(t, err) && assert.NoError(t, r.Decision.StoreErr) && r.Decision.Allowed {
				assert.LessOrEqual(t, inside.Add(1), int64(5))
				admitted.Add(1)
				l.settle(r, 0, 7, 3)
				inside.Add(-1)
				r.Release()
			}
		}
	})
	assert.GreaterOrEqual(t, admitted.Load(), int64(5))
	for i, each := range []int64{0, 7, 3} {
		assert.Equal(t, each*admitted.Load(), f[0].peek(checks[i]).Used)
	}
}
