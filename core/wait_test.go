package core_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/internal/testsupport/redistest"
)

var oneASecond = core.Check{Name: "pace", Limit: core.TokenBucket(1, time.Second)}

// inTurn starts n calls one after another, and returns how long each took.
func inTurn(n int, call func(i int)) []time.Duration {
	var wg sync.WaitGroup
	took, start := make([]time.Duration, n), time.Now()
	for i := range n {
		wg.Go(func() {
			call(i)
			took[i] = time.Since(start)
		})
		synctest.Wait()
	}
	wg.Wait()
	return took
}

func TestWaitersAreServedInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := open(t, core.Config{}, nil)
		took := inTurn(5, func(i int) {
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			if i == 2 {
				time.AfterFunc(time.Second/2, cancel)
			}
			d, err := l.Wait(ctx, oneASecond)
			assert.Equal(t, i != 2, d.Allowed)
			assert.Equal(t, ctx.Err(), err)
		})
		assert.Equal(t, []time.Duration{0, time.Second, time.Second / 2, 2 * time.Second, 3 * time.Second}, took)
	})
}

func TestWaitFailsAtOnceIfItCannotSucceed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := open(t, core.Config{}, nil)
		soon, cancel := context.WithTimeout(ctx, 2500*time.Millisecond)
		defer cancel()
		took := inTurn(4, func(i int) {
			if _, err := l.Wait(soon, oneASecond); i == 3 {
				assert.ErrorIs(t, err, core.ErrWaitTooLong, "those ahead use up its time")
			}
		})
		assert.Equal(t, []time.Duration{0, time.Second, 2 * time.Second, 0}, took)

		start := time.Now()
		d, err := l.Wait(soon, oneASecond)
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Equal(t, time.Second, d.RetryAfter)
		_, err = l.Wait(ctx, costing(oneASecond, 2))
		assert.ErrorIs(t, err, core.ErrTooCostly)
		assert.Zero(t, time.Since(start))

		time.AfterFunc(time.Millisecond, func() { assert.NoError(t, l.Close()) })
		_, err = l.Wait(ctx, oneASecond)
		assert.ErrorIs(t, err, core.ErrClosed)
	})
}

func TestWaitErrorsCanBeToldApart(t *testing.T) {
	soon, cancel := context.WithTimeout(ctx, time.Hour)
	defer cancel()
	canceled, cancel := context.WithCancel(ctx)
	cancel()
	l, closed := open(t, core.Config{}, nil), open(t, core.Config{}, nil)
	require.NoError(t, l.Block(ctx, day, oneASecond))
	require.NoError(t, closed.Close())

	errs := map[error]error{}
	_, errs[core.ErrWaitTooLong] = l.Wait(soon, oneASecond)
	_, errs[core.ErrTooCostly] = l.Wait(ctx, costing(oneASecond, 2))
	_, errs[core.ErrClosed] = closed.Wait(ctx, oneASecond)
	_, errs[context.Canceled] = l.Wait(canceled, oneASecond)
	d, err := down(t, core.Config{OnFailure: core.FailClosed}).Wait(ctx, oneASecond)
	errs[core.ErrUnavailable] = err
	for want, got := range errs {
		for other := range errs {
			assert.Equal(t, errors.Is(want, other), errors.Is(got, other), "is %q a %q?", got, other)
		}
	}
	assert.ErrorIs(t, errs[core.ErrWaitTooLong], context.DeadlineExceeded)
	assert.ErrorIs(t, errs[core.ErrUnavailable], d.StoreErr)
}

func TestMaxWaitAndMaxQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := open(t, core.Config{}, nil)
		for _, bound := range []core.Check{{Key: "time", MaxWait: 2 * time.Second}, {Key: "queue", MaxWait: time.Hour, MaxQueue: 2}} {
			bound.Limit = oneASecond.Limit
			took := inTurn(5, func(i int) { assert.Equal(t, i < 3, l.allow(bound).Allowed, bound.Key) })
			assert.Equal(t, []time.Duration{0, time.Second, 2 * time.Second, 0, 0}, took, bound.Key)
		}

		patient := core.Check{Name: "patient", Limit: oneASecond.Limit, MaxWait: time.Hour}
		assert.Equal(t, 1, l.admitted(2, patient, oneASecond), "a check without MaxWait refuses at once")
	})
}

func TestWaitDoesNotPoll(t *testing.T) {
	t.Parallel()
	var calls atomic.Int64
	hooks := []core.Hooks{{Batch: func(n int) { calls.Add(int64(n)) }}}
	l := open(t, core.Config{Redis: redistest.Start(t).Client(), Hooks: hooks}, nil)
	start := time.Now()
	together(50, func(int) {
		_, err := l.Wait(ctx, core.Check{Limit: core.TokenBucket(100, time.Second).WithBurst(1)})
		assert.NoError(t, err)
	})
	require.GreaterOrEqual(t, time.Since(start), 490*time.Millisecond)
	assert.LessOrEqual(t, calls.Load(), int64(4*50), "a herd would make over a thousand")
}

func TestCostlyWaiterIsNotStarved(t *testing.T) {
	newcomers := map[string]func(limiter, core.Check){
		"Wait":  func(l limiter, c core.Check) { _, _ = l.Wait(ctx, c) },
		"Allow": func(l limiter, c core.Check) { _, _ = l.Allow(ctx, c) },
		"MaxWait": func(l limiter, c core.Check) {
			c.MaxWait = 300 * time.Millisecond
			_, _ = l.Allow(ctx, c)
		},
	}
	for name, algorithm := range algorithms {
		for verb, arrive := range newcomers {
			synctest.Test(t, func(t *testing.T) {
				l, check := open(t, core.Config{}, nil), core.Check{Limit: algorithm(10, time.Second)}
				for l.allow(check).Allowed {
					time.Sleep(20 * time.Millisecond)
				}
				alone := l.peek(costing(check, 5)).RetryAfter
				var others sync.WaitGroup
				others.Go(func() {
					for range 500 {
						time.Sleep(7 * time.Millisecond)
						others.Go(func() { arrive(l, check) })
					}
				})
				start := time.Now()
				_, err := l.Wait(ctx, costing(check, 5))
				require.NoError(t, err)
				assert.Equal(t, alone, time.Since(start), "%s among %s: it waits no longer than it would alone", name, verb)
				others.Wait()
			})
		}
	}
}

func TestCallBehindALineIsToldAWaitThatCoversBoth(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, check := open(t, core.Config{}, nil), core.Check{Limit: core.TokenBucket(10, 10*time.Second)}
		l.allow(costing(check, 8))
		go func() { _, _ = l.Wait(ctx, costing(check, 5)) }()
		synctest.Wait()

		d := l.allow(check)
		assert.Equal(t, d, l.peek(check))
		assert.Equal(t, 4*time.Second, d.RetryAfter, "3 s for the waiter, and 1 for itself")
		assert.True(t, l.allow(core.Check{Key: "other", Limit: check.Limit}).Allowed)
		require.NoError(t, l.Reset(ctx, check))
		synctest.Wait()
		assert.Equal(t, 5, l.admitted(9, check))
	})
}

func TestWaiterWithTwoChecksIsNotStarved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := open(t, core.Config{}, nil)
		a, b := core.Check{Name: "a", Limit: core.TokenBucket(10, time.Second)}, core.Check{Name: "b", Limit: core.TokenBucket(10, time.Second)}
		l.admitted(10, a)
		var others sync.WaitGroup
		others.Go(func() {
			for range 1000 {
				time.Sleep(7 * time.Millisecond)
				l.allow(a)
				l.allow(b)
			}
		})
		start := time.Now()
		_, err := l.Wait(ctx, costing(a, 5), costing(b, 5))
		require.NoError(t, err)
		assert.LessOrEqual(t, time.Since(start), time.Second, "half a second for each check, at worst")
		others.Wait()
	})
}

func TestWaiterForTheNextWindowLeavesThisOneToOthers(t *testing.T) {
	for _, limit := range []core.Limit{core.Quota(1000, core.Month), core.FixedWindow(1000, day)} {
		synctest.Test(t, func(t *testing.T) {
			l, check := open(t, core.Config{}, nil), core.Check{Limit: limit}
			l.allow(costing(check, 600))
			go func() { _, _ = l.Wait(ctx, costing(check, 500)) }()
			synctest.Wait()
			assert.Equal(t, 400, l.admitted(500, check), limit)
		})
	}
}

func TestResetWakesAWaiter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, start := open(t, core.Config{}, nil), time.Now()
		require.NoError(t, l.Block(ctx, day, oneASecond))
		time.AfterFunc(time.Minute, func() { assert.NoError(t, l.Reset(ctx, oneASecond)) })
		_, err := l.Wait(ctx, oneASecond)
		require.NoError(t, err)
		assert.Equal(t, time.Minute, time.Since(start))
	})
}

var singleSlot = core.Check{Name: "slot", Limit: core.InFlight(1)}

// holdFor acquires the checks, and releases them after d.
func (l limiter) holdFor(d time.Duration, checks ...core.Check) {
	release, err := l.Acquire(ctx, checks...)
	if assert.NoError(l.t, err) {
		time.Sleep(d)
		release()
	}
}

func TestAcquireFindsASlotThatWasFreedWithoutAWord(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, start := open(t, core.Config{}, nil), time.Now()
		r, err := l.Reserve(ctx, singleSlot)
		require.NoError(t, err)
		time.AfterFunc(time.Minute, r.Release)
		l.holdFor(0, singleSlot)
		assert.WithinRange(t, time.Now(), start.Add(time.Minute), start.Add(time.Minute+200*time.Millisecond))
	})
}

func TestWaiterForASlotDoesNotHoldUpTheRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := open(t, core.Config{}, nil)
		took := inTurn(3, func(i int) {
			switch i {
			case 0:
				l.holdFor(time.Hour, oneASecond, singleSlot)
			case 1:
				l.holdFor(0, oneASecond, singleSlot)
			case 2:
				l.holdFor(0, oneASecond)
			}
		})
		assert.Equal(t, []time.Duration{time.Hour, time.Hour, time.Second}, took)
	})
}

func TestWaiterForARateDoesNotHoldUpTheSlots(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, hourly := open(t, core.Config{}, nil), core.Check{Limit: core.TokenBucket(1, time.Hour)}
		r, err := l.Reserve(ctx, hourly, singleSlot)
		require.NoError(t, err)
		time.AfterFunc(time.Second, r.Release)
		took := inTurn(2, func(i int) {
			if i == 0 {
				l.holdFor(0, hourly, singleSlot)
			} else {
				l.holdFor(0, singleSlot)
			}
		})
		assert.Equal(t, time.Hour, took[0])
		assert.Less(t, took[1], 2*time.Second)
	})
}
