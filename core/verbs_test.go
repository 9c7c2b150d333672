package core_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/internal/testsupport/redistest"
)

var hundredADay = core.Check{Name: "plan", Key: "acme", Limit: core.Quota(100, core.Day)}

// usedByPeriod returns the previous period's usage, and the present one's.
func (l limiter) usedByPeriod(check core.Check) [2]int64 {
	l.t.Helper()
	current, previous := l.usage(check)
	return [2]int64{previous.Used, current.Used}
}

func TestPreviousPeriodIsReadableForAWholePeriod(t *testing.T) {
	onBothStores(t, func(t *testing.T, l limiter, c *clock) {
		berlin := zone(t, "Europe/Berlin")
		month := func(m time.Month) time.Time { return time.Date(2031, m, 1, 0, 0, 0, 0, berlin) }
		busy := core.Check{Key: "busy", Limit: core.Quota(100, core.Month).In(berlin)}
		idle := core.Check{Key: "idle", Limit: busy.Limit}
		l.allow(costing(busy, 7), costing(idle, 7))

		for _, at := range []time.Time{month(time.April), month(time.May).Add(-time.Microsecond)} {
			c.set(at)
			l.allow(busy)
			for _, check := range []core.Check{busy, idle} {
				current, previous := l.usage(check)
				assert.Equal(t, core.PeriodUsage{Start: month(time.March), End: month(time.April), Used: 7}, previous)
				assert.Equal(t, core.PeriodUsage{Start: month(time.April), End: month(time.May), Used: l.peek(check).Used}, current)
			}
		}
		c.set(month(time.May))
		assert.Equal(t, [2]int64{2, 0}, l.usedByPeriod(busy))
		_, previous := l.usage(idle)
		assert.Equal(t, core.PeriodUsage{Start: month(time.April), End: month(time.May)}, previous, "March is not passed off as April")
		l.allow(idle)
		assert.Equal(t, [2]int64{0, 1}, l.usedByPeriod(idle))
	})
}

func TestEveryWriteKeepsThePeriodThatHasEnded(t *testing.T) {
	onBothStores(t, func(t *testing.T, l limiter, c *clock) {
		for name, write := range map[string]func(core.Check) error{
			"Reset":  func(check core.Check) error { return l.Reset(ctx, check) },
			"Block":  func(check core.Check) error { return l.Block(ctx, time.Minute, check) },
			"Adjust": func(check core.Check) error { return l.Adjust(ctx, 3, check) },
			"credit": func(check core.Check) error { return l.Adjust(ctx, -3, check) },
		} {
			check := core.Check{Key: name, Limit: hundredADay.Limit}
			l.allow(costing(check, 7))
			c.add(day)
			require.NoError(t, write(check))
			require.NoError(t, write(check))
			assert.EqualValues(t, 7, l.usedByPeriod(check)[0], name)
		}
	})
}

func TestLateCorrectionLandsInThePeriodOfItsEstimate(t *testing.T) {
	onBothStores(t, func(t *testing.T, l limiter, c *clock) {
		for _, callsSince := range []int{0, 2} {
			c.add(3 * day)
			var streams [3]*core.Reservation
			for i := range streams {
				streams[i] = l.reserve(costing(hundredADay, 20))
			}
			c.add(day)
			l.admitted(callsSince, hundredADay)
			l.settle(streams[0], 5)
			l.settle(streams[1], 150)
			assert.Equal(t, [2]int64{175, int64(callsSince)}, l.usedByPeriod(hundredADay))

			c.add(day)
			l.allow(hundredADay)
			l.settle(streams[2], 90)
			assert.Equal(t, [2]int64{int64(callsSince), 1}, l.usedByPeriod(hundredADay), "its period is too old to be kept")
		}
	})
}

func TestOverage(t *testing.T) {
	onBothStores(t, func(t *testing.T, l limiter, _ *clock) {
		check := core.Check{Limit: core.Quota(10, core.Day).WithOverage(5)}
		for used := range int64(15) {
			d := l.allow(check)
			assert.True(t, d.Allowed)
			assert.Equal(t, [3]int64{10, max(9-used, 0), used + 1}, [3]int64{d.Limit, d.Remaining, d.Used})
		}
		assert.Equal(t, 12*time.Hour, l.allow(check).RetryAfter)
		assert.Equal(t, core.OverLimit, l.allow(costing(check, 15)).Reason)
		assert.Equal(t, core.TooCostly, l.allow(costing(check, 16)).Reason)
	})
}

func TestAdjust(t *testing.T) {
	forEveryKind(t, 100, func(t *testing.T, l limiter, c *clock, check core.Check) {
		used := int64(0)
		for _, step := range []struct{ by, used int64 }{{-5, 0}, {30, 30}, {20, 50}, {25, 75}, {-35, 40}, {0, 40}, {110, 150}, {-51, 99}, {-500, 0}, {1, 1}} {
			c.add(time.Millisecond)
			require.NoError(t, l.Adjust(ctx, step.by, check))
			d := l.peek(check)
			assert.Equal(t, step.used, d.Used, "%d by %d", used, step.by)
			assert.Equal(t, step.used < 100, d.Allowed)
			used = step.used
		}
	})
}

func TestCreditReachesASlidingWindowsLastWindow(t *testing.T) {
	onBothStores(t, func(t *testing.T, l limiter, c *clock) {
		check := core.Check{Limit: core.SlidingWindow(100, time.Hour)}
		l.allow(costing(check, 90))
		c.add(80 * time.Minute)
		require.EqualValues(t, 65, l.allow(costing(check, 5)).Used)
		require.NoError(t, l.Adjust(ctx, -18, check))
		assert.EqualValues(t, 47, l.peek(check).Used)
	})
}

func TestBlock(t *testing.T) {
	forEveryKind(t, 100, func(t *testing.T, l limiter, c *clock, check core.Check) {
		together(5, func(int) { assert.NoError(t, l.Block(ctx, 2*time.Second, check)) })
		require.NoError(t, l.Block(ctx, time.Second, check))
		d := l.allow(check)
		assert.True(t, d.Reason == core.OverLimit && d.LockedOut && d.Remaining == 0, "%+v", d)
		assert.Equal(t, 2*time.Second, d.RetryAfter)
		c.add(d.RetryAfter)
		assert.EqualValues(t, 7, l.allow(costing(check, 7)).Used)

		require.NoError(t, l.Block(ctx, 30*day, check))
		assert.EqualValues(t, 7, l.peek(check).Used, "the usage stays")
		c.add(29 * day)
		assert.Equal(t, day, l.allow(check).RetryAfter, "it outlasts the window")
		require.NoError(t, l.Reset(ctx, check))
		assert.True(t, l.allow(check).Allowed)
	})
}

func TestRefundLiftsALockoutAndLeavesABlock(t *testing.T) {
	for name, giveBack := range map[string]func(limiter, *core.Reservation, core.Check){
		"Settle": func(l limiter, r *core.Reservation, _ core.Check) { l.settle(r, 0) },
		"Adjust": func(l limiter, _ *core.Reservation, c core.Check) { assert.NoError(l.t, l.Adjust(ctx, -1, c)) },
	} {
		t.Run(name, func(t *testing.T) {
			forEveryKind(t, 1, func(t *testing.T, l limiter, _ *clock, check core.Check) {
				for _, limit := range []core.Limit{check.Limit, check.Limit.WithLockout(5 * day), check.Limit.WithLockout(time.Second)} {
					check.Limit = limit
					r := l.reserve(check)
					require.NoError(t, l.Block(ctx, time.Hour, check))
					giveBack(l, r, check)
					assert.Equal(t, time.Hour, l.allow(check).RetryAfter, limit)

					require.NoError(t, l.Reset(ctx, check))
					giveBack(l, l.reserve(check), check)
					assert.True(t, l.peek(check).Allowed, "%v: Reset leaves nothing of the block", limit)
				}
			})
		})
	}
}

func TestVerbsWorkOnEveryTopology(t *testing.T) {
	t.Parallel()
	for name, start := range topologies {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			connect, c := start(t), newClock()
			one, other := open(t, core.Config{Redis: connect()}, c), open(t, core.Config{Redis: connect()}, c)
			for _, key := range []string{"a", "b", "c", "d"} {
				check := core.Check{Key: key, Limit: hundredADay.Limit.WithLockout(day)}
				r := one.reserve(costing(check, 9))
				c.add(day)
				require.NoError(t, one.Adjust(ctx, 4, check))
				require.NoError(t, one.Block(ctx, time.Hour, check, tenAnHour))
				one.settle(r, 2)
				assert.Equal(t, [2]int64{2, 4}, other.usedByPeriod(check))
				assert.Equal(t, time.Hour, other.allow(check).RetryAfter)
			}
		})
	}
}

func TestVerbsNeedOnlyTheDocumentedRightsAndLeaveKeysThatExpire(t *testing.T) {
	t.Parallel()
	server, c := redistest.Start(t), newClock()
	l := open(t, core.Config{Redis: documentedUser(t, server)}, c)
	for _, limit := range countingLimits(10) {
		check := core.Check{Limit: limit.WithLockout(day)}
		for range 3 {
			c.add(day / 2)
			require.NoError(t, l.Adjust(ctx, 3, check))
		}
		require.NoError(t, l.Block(ctx, 9*day, check))
		require.NoError(t, l.Adjust(ctx, -4, check))
	}
	l.usage(core.Check{Limit: core.Quota(10, core.Day)})
	admin := server.Client()
	keys := admin.Keys(ctx, "hg:{%}*").Val()
	assert.Len(t, keys, 2*5+1)
	for _, key := range keys {
		least := 9*day - time.Minute
		if key == "hg:{%}:q1d:p" {
			least = day - time.Minute
		}
		assert.Greater(t, admin.PTTL(ctx, key).Val(), least, key)
	}
}

func TestAdjustThatFailsLeavesAQuotaUnchanged(t *testing.T) {
	t.Parallel()
	for _, by := range []int64{40, -100} {
		f := startFaulty(t)
		l := open(t, core.Config{Redis: f.client, Timeout: brief}, nil)
		quota := core.Check{Limit: core.Quota(1000, core.Year).AnchoredAt(time.Now().Add(-day))}
		l.recovers(quota)
		require.NoError(t, l.Adjust(ctx, 30, quota))
		f.Mute()
		require.Error(t, l.Adjust(ctx, by, quota))
		require.NotEqualValues(t, 30, f.used(t, quota), "Redis applied it")
		f.Heal()
		assert.Eventually(t, func() bool { return f.used(t, quota) == 30 }, 30*time.Second, 20*time.Millisecond)
	}
}

func TestVerbsRefuseWhatTheyCannotDo(t *testing.T) {
	l := open(t, core.Config{}, nil)
	usage := func(limit core.Limit) error {
		_, _, err := l.Usage(ctx, core.Check{Limit: limit})
		return err
	}
	slots, none := core.Check{Limit: core.InFlight(1)}, core.Check{Limit: core.Unlimited()}
	for _, row := range []struct {
		err  error
		want string
	}{
		{usage(tenAnHour.Limit), "only a quota"},
		{usage(slots.Limit), "only a quota"},
		{usage(none.Limit), "only a quota"},
		{usage(core.Limit{}), "no limit is set"},
		{l.Adjust(ctx, 1, slots), "InFlight"},
		{l.Adjust(ctx, 1, none), "Unlimited"},
		{l.Adjust(ctx, -core.MaxCount-1, tenAnHour), "from -10^15"},
		{l.Block(ctx, time.Hour, tenAnHour, slots), "InFlight"},
		{l.Block(ctx, time.Hour, none), "Unlimited"},
		{l.Block(ctx, 0, tenAnHour), "above zero"},
		{l.Block(ctx, core.MaxPeriod+1, tenAnHour), "at most 5 years"},
		{tenAnHour.Limit.WithOverage(1).Validate(), "only a quota has an overage"},
		{hundredADay.Limit.WithOverage(-1).Validate(), "the overage is -1"},
		{hundredADay.Limit.WithOverage(core.MaxCount).Validate(), "less the count"},
	} {
		assert.ErrorContains(t, row.err, row.want)
	}
	assert.True(t, l.allow(tenAnHour).Allowed, "a call with a bad check blocks nobody")
}

func TestManyQuotasThatTurnTogetherKeepTheirPeriods(t *testing.T) {
	t.Parallel()
	f, c := startFaulty(t), newClock()
	l := open(t, core.Config{Redis: f.client}, c)
	f.Delay(5 * time.Millisecond) // so that the calls share large flights
	customer := func(i int) core.Check { return core.Check{Key: strconv.Itoa(i), Limit: hundredADay.Limit} }
	for _, cost := range []int64{7, 2} {
		c.add(day)
		together(500, func(i int) { assert.NoError(t, l.allow(costing(customer(i), cost)).StoreErr) })
	}
	together(500, func(i int) { assert.Equal(t, [2]int64{7, 2}, l.usedByPeriod(customer(i))) })
}
