package core_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/internal/testsupport/redistest"
)

var fiveThousandADay = core.Check{Name: "plan", Limit: core.Quota(5000, core.Day)}

func monthlyFrom(dayOfMonth int) core.Check {
	return core.Check{Limit: core.Quota(10_000, core.Month).AnchoredAt(time.Date(2030, time.January, dayOfMonth, 0, 0, 0, 0, time.UTC))}
}

// usageAtClose ends the outage, has l pay all that it owes, and returns the previous and the present period's usage.
func (o outage) usageAtClose(l limiter, c *clock, check core.Check) [2]int64 {
	o.Heal()
	l.recovers(bystander)
	require.NoError(o.t, l.Close())
	return open(o.t, core.Config{Redis: o.server.Client()}, c).usedByPeriod(check)
}

func TestCreditComesAfterWhatIsOwed(t *testing.T) {
	t.Parallel()
	for name, fail := range map[string]func(outage, limiter){
		"usage from an outage": func(o outage, l limiter) {
			o.Refuse()
			l.allow(costing(fiveThousandADay, 100))
		},
		"the same credit, whose reply was lost": func(o outage, l limiter) {
			require.NoError(o.t, l.Adjust(ctx, 100, fiveThousandADay))
			o.Mute()
			require.Error(o.t, l.Adjust(ctx, -100, fiveThousandADay))
		},
	} {
		o, c := newOutage(t, nil), newClock()
		l := o.instance(core.Config{}, c)
		fail(o, l)
		o.Heal()
		require.Eventually(t, func() bool { return l.Adjust(ctx, -100, fiveThousandADay) == nil }, eventually, time.Millisecond)
		assert.Equal(t, [2]int64{0, 0}, o.usageAtClose(l, c, fiveThousandADay), name)
	}
}

func TestFailedAdjustIsTakenBackInItsOwnPeriod(t *testing.T) {
	t.Parallel()
	o, c := newOutage(t, nil), newClock()
	l, direct := o.instance(core.Config{}, c), open(t, core.Config{Redis: o.server.Client()}, c)
	require.NoError(t, l.Adjust(ctx, 10, fiveThousandADay))
	o.Mute()
	failed := make(chan error)
	go func() { failed <- l.Adjust(ctx, 100, fiveThousandADay) }()
	require.Eventually(t, func() bool { return direct.peek(fiveThousandADay).Used == 110 }, eventually, time.Millisecond)
	c.add(day)
	direct.allow(costing(fiveThousandADay, 300))
	require.Error(t, <-failed)
	assert.Equal(t, [2]int64{10, 300}, o.usageAtClose(l, c, fiveThousandADay))
}

func TestRefundOfOutageUsageDoesNotOutliveAReset(t *testing.T) {
	t.Parallel()
	for _, paidFirst := range []bool{false, true} {
		o, c := newOutage(t, (*redistest.Proxy).Refuse), newClock()
		l := o.instance(core.Config{}, c)
		o.begin()
		r := l.reserve(costing(fiveThousandADay, 1000))
		o.Heal()
		l.recovers(bystander)
		if paidFirst {
			require.Eventually(t, func() bool { return l.usedByPeriod(fiveThousandADay)[1] == 1000 }, eventually, poll)
		}
		c.add(time.Second)
		require.NoError(t, l.Reset(ctx, fiveThousandADay))
		c.add(time.Second)
		l.allow(costing(fiveThousandADay, 500))
		l.settle(r, 10)
		assert.Equal(t, [2]int64{0, 500}, o.usageAtClose(l, c, fiveThousandADay))
	}
}

func TestMissedCorrectionFindsAPeriodThatEndedEarly(t *testing.T) {
	t.Parallel()
	o, c := newOutage(t, (*redistest.Proxy).Refuse), newClock()
	c.set(instant(t, "2031-03-10 23:59Z"))
	l := o.instance(core.Config{}, c)
	r := l.reserve(costing(monthlyFrom(12), 1000))
	c.add(2 * time.Minute)
	require.NoError(t, l.allow(costing(monthlyFrom(11), 500)).StoreErr)
	o.begin()
	l.settle(r, 10)
	assert.Equal(t, [2]int64{10, 500}, o.usageAtClose(l, c, monthlyFrom(11)))
}

// A reservation knows only the old anchor. Settling it must end as an exact estimate would have.
func TestCorrectionLeavesANewScheduleAlone(t *testing.T) {
	onBothStores(t, func(t *testing.T, l limiter, c *clock) {
		play := func(newAnchor, today int, estimate, cost int64) [2]core.PeriodUsage {
			before, after := monthlyFrom(12), monthlyFrom(newAnchor)
			before.Key = fmt.Sprint(newAnchor, today, estimate, cost)
			after.Key = before.Key
			c.set(time.Date(2031, time.March, today, 23, 59, 0, 0, time.UTC))
			r := l.reserve(costing(before, estimate))
			for range 2 {
				c.add(40 * time.Second)
				l.allow(costing(after, 300))
			}
			l.settle(r, cost)
			current, previous := l.usage(after)
			return [2]core.PeriodUsage{previous, current}
		}
		for _, newAnchor := range []int{1, 5, 11, 13, 20, 26, 27, 28} {
			for _, today := range []int{1, 10, 11, 19, 25} {
				for _, cost := range []int64{10, 2000} {
					assert.Equal(t, play(newAnchor, today, cost, cost), play(newAnchor, today, 1000, cost), "to the %dth, on the %dth", newAnchor, today)
				}
			}
		}
	})
}

func TestMovedPeriodIsThePreviousOneOnlyOnce(t *testing.T) {
	onBothStores(t, func(t *testing.T, l limiter, c *clock) {
		c.set(instant(t, "2031-02-20 00:00Z"))
		l.allow(costing(monthlyFrom(12), 700))
		c.set(instant(t, "2031-03-02 00:00Z"))
		assert.Equal(t, [2]int64{700, 0}, l.usedByPeriod(monthlyFrom(1)))
		c.set(instant(t, "2031-04-02 00:00Z"))
		assert.Equal(t, [2]int64{0, 0}, l.usedByPeriod(monthlyFrom(1)))
	})
}

func TestOverrunAfterAnUpgradeLocksNobodyOut(t *testing.T) {
	forEveryKind(t, 100, func(t *testing.T, l limiter, _ *clock, small core.Check) {
		large := small
		for i, limit := range countingLimits(100) {
			if limit == small.Limit {
				large.Limit = countingLimits(10_000)[i].WithLockout(day)
			}
		}
		small.Limit = small.Limit.WithLockout(day)
		r := l.reserve(costing(small, 10))
		l.allow(costing(large, 200))
		l.settle(r, 11)
		assert.True(t, l.allow(large).Allowed)
	})
}

func TestShortBlockDoesNotSwallowALockout(t *testing.T) {
	forEveryKind(t, 10, func(t *testing.T, l limiter, _ *clock, check core.Check) {
		check.Limit = check.Limit.WithLockout(9 * day)
		r := l.reserve(check)
		require.NoError(t, l.Block(ctx, time.Second, check))
		l.settle(r, 10)
		assert.Equal(t, 9*day, l.peek(check).RetryAfter)
	})
}

func TestBlockFromElsewhereOutlastsARefundAndAnOutage(t *testing.T) {
	t.Parallel()
	o := newOutage(t, (*redistest.Proxy).Refuse)
	l := o.instance(core.Config{}, nil)
	var checks []core.Check
	for _, limit := range countingLimits(100) {
		check := core.Check{Limit: limit.WithLockout(time.Minute)}
		r := l.reserve(costing(check, 10))
		require.NoError(t, o.direct.Block(ctx, time.Hour, check))
		require.True(t, l.allow(check).LockedOut)
		l.settle(r, 5)
		checks = append(checks, check)
	}
	o.begin()
	for _, check := range checks {
		assert.False(t, l.allow(check).Allowed, check.Limit)
	}
}

func TestShareFollowsTrueCosts(t *testing.T) {
	t.Parallel()
	const limit, cost = 100_000, 100
	cases := map[string]int64{"exact": cost, "too high": 10 * cost, "too low": 1}
	sideBySide(t, cases, func(t *testing.T, estimate int64) {
		o, c := newOutage(t, (*redistest.Proxy).Refuse), newClock()
		var fleet []limiter
		for range 6 {
			fleet = append(fleet, o.instance(core.Config{}, c))
		}
		total := 0
		for call := range 3000 {
			if call == 400 {
				o.beginAndOpenBreakers(fleet...)
			}
			c.add(time.Millisecond)
			l := fleet[call%len(fleet)]
			r := l.reserve(core.Check{Limit: core.Quota(limit, core.Day), Cost: estimate})
			l.settle(r, cost)
			if r.Decision.Allowed {
				total += cost
			}
		}
		assert.InEpsilon(t, limit, total, 0.2)
		o.Heal()
	})
}

func TestAdjustElsewhereIsNotTakenForAFleetsTraffic(t *testing.T) {
	t.Parallel()
	o, c := newOutage(t, (*redistest.Proxy).Refuse), newClock()
	l := o.instance(core.Config{}, c)
	l.admitted(20, fiveThousandADay)
	require.NoError(t, open(t, core.Config{Redis: o.server.Client()}, c).Adjust(ctx, 3960, fiveThousandADay))
	l.admitted(20, fiveThousandADay)
	o.begin()
	assert.InDelta(t, 750, l.admitted(2000, fiveThousandADay), 250, "at least half of the 1,000 that are left")
	o.Heal()
}
