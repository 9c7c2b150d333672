package core_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/headgate/headgate/core"
)

func TestCallerKeepsItsRateWhenTheClockStepsBack(t *testing.T) {
	// The period is long so that no real TTL ends meanwhile. The caller sends half of its limit.
	const period, step = time.Minute, 10 * time.Hour
	limits := []core.Limit{core.Quota(10, core.Minute), core.SlidingLog(10, period).WithLockout(time.Hour)}
	for _, algorithm := range algorithms {
		limits = append(limits, algorithm(10, period))
	}
	onBothStores(t, func(t *testing.T, l limiter, c *clock) {
		for _, limit := range limits {
			check := core.Check{Key: limit.String(), Limit: limit}
			for call := range 60 {
				if call == 23 {
					c.add(-step)
				}
				assert.True(t, l.allow(check).Allowed, "%v, call %d", limit, call)
				c.add(period / 5)
			}
		}
	})
}

func TestStepBackEarnsNothing(t *testing.T) {
	forEveryAlgorithm(t, 10, time.Minute, func(t *testing.T, l limiter, c *clock, check core.Check) {
		l.admitted(4, check)
		c.add(-time.Hour)
		assert.Equal(t, 6, l.admitted(10, check), "what was left, and no more")

		before := l.allow(check).RetryAfter
		c.add(-time.Hour)
		assert.Equal(t, before, l.peek(check).RetryAfter)
		assert.Equal(t, before, l.allow(check).RetryAfter, "a refusal is enough to set the counter going again")
		c.add(before - time.Microsecond)
		assert.False(t, l.allow(check).Allowed)
		c.add(time.Microsecond)
		assert.True(t, l.allow(check).Allowed)
	})
}

func TestJitterOfTheClockEarnsNothing(t *testing.T) {
	forEveryAlgorithm(t, 10, time.Minute, func(t *testing.T, l limiter, c *clock, check core.Check) {
		admitted := 0
		for range 200 {
			admitted += l.admitted(1, check)
			c.add(-900 * time.Millisecond)
			admitted += l.admitted(1, check)
			c.add(900 * time.Millisecond)
		}
		assert.Equal(t, 10, admitted)
	})
}

func TestLockoutKeepsItsLengthWhenTheClockStepsBack(t *testing.T) {
	forEveryAlgorithm(t, 1, time.Minute, func(t *testing.T, l limiter, c *clock, check core.Check) {
		check.Limit = check.Limit.WithLockout(time.Hour)
		l.allow(check)
		c.add(-day)
		assert.Equal(t, time.Hour, l.allow(check).RetryAfter)
		c.add(time.Hour)
		assert.True(t, l.allow(check).Allowed)
	})
}

func TestLongLogLosesNothingWhenTheClockStepsBack(t *testing.T) {
	onBothStores(t, func(t *testing.T, l limiter, c *clock) {
		check := core.Check{Limit: core.SlidingLog(1000, time.Hour)}
		for range 1000 {
			c.add(time.Second)
			l.allow(check)
		}
		c.add(-day)
		assert.EqualValues(t, 1000, l.allow(check).Used)
		c.add(time.Hour - 500*time.Second)
		used := l.peek(check).Used
		assert.True(t, used >= 500 && used <= 508, "%d: entries may leave a little late, and never early", used)
	})
}

func TestMonthOutlastsAStepBackOverItsStart(t *testing.T) {
	onBothStores(t, func(t *testing.T, l limiter, c *clock) {
		check := core.Check{Limit: core.Quota(10, core.Month)}
		c.set(instant(t, "2031-04-01 00:05Z"))
		l.admitted(4, check)
		c.add(-10 * time.Minute)
		l.admitted(3, check)
		c.add(20 * time.Minute)
		assert.EqualValues(t, 7, l.peek(check).Used)
	})
}
