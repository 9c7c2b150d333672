package core_test

import (
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/internal/testsupport/redistest"
)

func tentative(c core.Check, cost int64) core.Check {
	c.Cost, c.Tentative = cost, true
	return c
}

func TestWaitIsShortWhileOnlyTentativeChargesAreInTheWay(t *testing.T) {
	forEveryKind(t, 1000, func(t *testing.T, l limiter, _ *clock, check core.Check) {
		wait := func(cost int64) time.Duration { return l.reserve(tentative(check, cost)).Decision.RetryAfter }
		l.allow(costing(check, 300))
		open := l.reserve(tentative(check, 600))
		assert.Equal(t, time.Second, wait(700))
		assert.Greater(t, wait(701), time.Hour, "what is spent for good is in the way too")
		assert.Equal(t, time.Second, l.allow(costing(check, 700)).RetryAfter, "a check that is not tentative")
		l.settle(open, 500)
		assert.Greater(t, wait(700), time.Hour, "after Settle")

		open = l.reserve(tentative(check, 150))
		assert.Equal(t, time.Second, wait(200))
		require.NoError(t, l.Block(ctx, 2*day, check))
		assert.Equal(t, 2*day, wait(200), "a block")
		open.Release()
	})
}

func TestTentativeChargesThatStandGiveTheTrueWait(t *testing.T) {
	forEveryKind(t, 1, func(t *testing.T, l limiter, _ *clock, check core.Check) {
		l.reserve(tentative(check, 1)).Release()
		together(50, func(int) { assert.Greater(t, l.reserve(tentative(check, 1)).Decision.RetryAfter, time.Hour) })
	})
}

func TestCallsThatComeAtOnceSeeEachOthersTentativeCharges(t *testing.T) {
	forEveryKind(t, 5, func(t *testing.T, l limiter, _ *clock, check core.Check) {
		check.Limit = check.Limit.WithLockout(time.Hour)
		var short int
		for round := range 10 {
			check.Key = fmt.Sprint(round)
			var waits [8]time.Duration
			together(len(waits), func(i int) { waits[i] = l.reserve(tentative(check, 1)).Decision.RetryAfter })
			for _, wait := range waits {
				if wait == time.Second {
					short++
				}
			}
		}
		assert.Equal(t, 10*3, short)
	})
}

func TestMaxWaitWaitsForTentativeCharges(t *testing.T) {
	for _, limit := range append(countingLimits(2), core.SlidingLog(2, day).WithLockout(day)) {
		synctest.Test(t, func(t *testing.T) {
			l := open(t, core.Config{}, nil)
			check := tentative(core.Check{Limit: limit, MaxWait: 900 * time.Millisecond}, 1)
			together(20, func(int) {
				r := l.reserve(check)
				assert.True(t, r.Decision.Allowed, limit)
				time.Sleep(20 * time.Millisecond)
				l.settle(r, 0)
			})

			stands, start := l.reserve(tentative(check, 2)), time.Now()
			assert.Equal(t, time.Second, l.reserve(check).Decision.RetryAfter, limit)
			assert.Equal(t, check.MaxWait, time.Since(start), "it waits for as long as it may")

			time.AfterFunc(100*time.Millisecond, stands.Release)
			start = time.Now()
			assert.Greater(t, l.reserve(check).Decision.RetryAfter, time.Hour, limit)
			assert.Less(t, time.Since(start), 200*time.Millisecond, "and no longer once the charge stands")
		})
	}
}

func TestARefusalWaitsForTheAnswersBesideItOnlyWithinItsTimeout(t *testing.T) {
	const timeout = 200 * time.Millisecond
	server := redistest.Start(t)
	l := open(t, core.Config{Redis: server.Client(), Timeout: timeout}, nil)
	reached, letGo := make(chan struct{}, core.MaxChecks), make(chan struct{})
	policy := closedAfter(func() {
		reached <- struct{}{}
		<-letGo
	})
	usedUp := make([]core.Check, core.MaxChecks)
	unanswered := make([]core.Check, core.MaxChecks)
	for i := range usedUp {
		usedUp[i] = core.Check{Name: fmt.Sprint(i), Limit: core.FixedWindow(1, day)}
		unanswered[i] = tentative(usedUp[i], 1)
		unanswered[i].OnFailure = policy
	}
	open(t, core.Config{Redis: server.Client()}, nil).allow(usedUp...)

	var stalled sync.WaitGroup
	defer stalled.Wait()
	defer close(letGo)
	server.Pause()
	stalled.Go(func() { _, _ = l.Reserve(ctx, unanswered...) })
	<-reached
	server.Resume()
	l.recovers(core.Check{Name: "other", Limit: core.FixedWindow(1, day)})

	start := time.Now()
	assert.Equal(t, core.OverLimit, l.allow(usedUp...).Reason)
	assert.Less(t, time.Since(start), 5*timeout, "a short wait for each check would add up to over six timeouts")
}
