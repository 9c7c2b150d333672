package core_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/internal/testsupport/redistest"
)

// counted is a limiter that counts the calls that it sends to Redis.
type counted struct {
	limiter
	sent *atomic.Int64
}

func openCounted(t *testing.T, cfg core.Config, c *clock) counted {
	t.Helper()
	sent := new(atomic.Int64)
	cfg.Hooks = append(cfg.Hooks, core.Hooks{Batch: func(calls int) { sent.Add(int64(calls)) }})
	return counted{open(t, cfg, c), sent}
}

// sentBy returns how many calls went to Redis while f ran.
func (l counted) sentBy(f func()) int64 {
	before := l.sent.Load()
	f()
	return l.sent.Load() - before
}

// flooded is a limiter whose clock moves only when the test says.
type flooded struct {
	counted
	clock  *clock
	client *redis.Client
}

func forEveryFlood(t *testing.T, story func(t *testing.T, f flooded, check core.Check)) {
	client := redistest.Start(t).Client()
	for _, limit := range countingLimits(10) {
		t.Run(limit.String(), func(t *testing.T) {
			c := newClock()
			story(t, flooded{openCounted(t, core.Config{Redis: client}, c), c, client}, core.Check{Name: "rule", Key: "mallory", Limit: limit})
		})
	}
}

// hammer repeats a call until it is refused from memory, and returns that refusal.
func (f flooded) hammer(checks ...core.Check) (d core.Decision) {
	f.t.Helper()
	for range 1000 {
		f.clock.add(time.Microsecond)
		if f.sentBy(func() { d = f.allow(checks...) }) == 0 {
			require.False(f.t, d.Allowed)
			return d
		}
	}
	require.FailNow(f.t, "every call went to Redis")
	return d
}

func TestFloodIsRefusedFromMemory(t *testing.T) {
	forEveryFlood(t, func(t *testing.T, f flooded, check core.Check) {
		f.hammer(check)
		sent := f.sentBy(func() {
			for range 10_000 { // for one second
				f.clock.add(100 * time.Microsecond)
				require.False(t, f.allow(check).Allowed)
			}
		})
		// One in 60 ms, and a new start for each time that a busy machine lets the flood pause.
		assert.GreaterOrEqual(t, sent, int64(16))
		assert.Less(t, sent, int64(100))
		assert.Equal(t, f.hammer(check), f.peek(check), "the same figures as Redis's")
	})
}

func TestRefusalsAtANormalPaceGoToRedis(t *testing.T) {
	forEveryFlood(t, func(t *testing.T, f flooded, check core.Check) {
		f.admitted(10, check)
		sent := f.sentBy(func() {
			for range 100 {
				f.clock.add(15 * time.Millisecond)
				require.False(t, f.allow(check).Allowed)
			}
		})
		assert.EqualValues(t, 100, sent)
	})
}

func TestRetryAfterAFloodPasses(t *testing.T) {
	client := redistest.Start(t).Client()
	for name, algorithm := range algorithms {
		t.Run(name, func(t *testing.T) {
			c := newClock()
			f := flooded{counted: openCounted(t, core.Config{Redis: client}, c), clock: c}
			check := core.Check{Limit: algorithm(10, time.Minute)}
			c.add(f.hammer(check).RetryAfter - 10*time.Millisecond)
			wait := f.hammer(check).RetryAfter
			require.Less(t, wait, 10*time.Millisecond)
			c.add(wait - time.Microsecond)
			assert.False(t, f.allow(check).Allowed)
			c.add(time.Microsecond)
			assert.True(t, f.allow(check).Allowed)
		})
	}
}

func TestChangesHereEndAFloodAtOnce(t *testing.T) {
	forEveryFlood(t, func(t *testing.T, f flooded, check core.Check) {
		held := f.reserve(costing(check, 8))
		f.hammer(costing(check, 3))
		assert.True(t, f.allow(costing(check, 2)).Allowed, "a smaller cost")

		f.hammer(check)
		f.settle(held, 7)
		assert.True(t, f.allow(check).Allowed, "a refund")

		f.hammer(check)
		require.NoError(t, f.Adjust(ctx, -1, check))
		assert.True(t, f.allow(check).Allowed, "a credit")

		f.hammer(check)
		require.NoError(t, f.Reset(ctx, check))
		assert.True(t, f.allow(check).Allowed, "a reset")

		f.hammer(check)
		raised := check
		require.NoError(t, raised.Limit.UnmarshalText([]byte("2"+check.Limit.String())))
		assert.True(t, f.allow(raised).Allowed, "a raised limit")

		f.hammer(check)
		require.NoError(t, f.Block(ctx, 30*day, check))
		assert.Equal(t, 30*day, f.allow(check).RetryAfter, "a block")
	})
}

func TestResetElsewhereEndsAFloodWithin100ms(t *testing.T) {
	forEveryFlood(t, func(t *testing.T, f flooded, check core.Check) {
		f.hammer(check)
		require.NoError(t, open(t, core.Config{Redis: f.client}, f.clock).Reset(ctx, check))
		f.clock.add(100 * time.Millisecond)
		together(10, func(int) { assert.True(t, f.allow(check).Allowed) })
	})
}

func TestFloodBesideOtherChecks(t *testing.T) {
	forEveryFlood(t, func(t *testing.T, f flooded, check core.Check) {
		var own core.Decision
		global := core.Check{Name: t.Name(), Limit: core.FixedWindow(1000, day), Result: &own}
		assert.Equal(t, "rule", f.hammer(global, core.Check{Limit: core.Unlimited()}, check).Name)
		assert.True(t, own.Allowed)
		assert.EqualValues(t, 990, own.Remaining)

		sent := f.sentBy(func() {
			for i := range 1000 {
				account := core.Check{Name: "account", Key: strconv.Itoa(i), Limit: core.SlidingLog(5, day)}
				require.False(t, f.allow(account, check).Allowed)
			}
		})
		assert.Less(t, sent, int64(100), "a new key in each call")

		longer := core.Check{Name: t.Name(), Limit: core.SlidingLog(1, 30*day)}
		f.allow(longer)
		f.hammer(check)
		assert.Greater(t, f.allow(check, longer).RetryAfter, 29*day, "the longer of two waits")
	})
}

func TestFloodReachesTheHooks(t *testing.T) {
	var refusals atomic.Int64
	hooks := core.Hooks{Decision: func(_ context.Context, e core.Event) {
		if e.Results[0].Reason == core.OverLimit && e.Decision.StoreErr == nil {
			refusals.Add(1)
		}
	}}
	l := openCounted(t, core.Config{Redis: redistest.Start(t).Client(), Hooks: []core.Hooks{hooks}}, nil)
	assert.Equal(t, 5, l.admitted(20_005, core.Check{Limit: core.FixedWindow(5, day)}))
	assert.EqualValues(t, 20_000, refusals.Load())
	assert.Less(t, l.sent.Load(), int64(2000))
}

func TestFloodOfSlotsSeesARelease(t *testing.T) {
	client := redistest.Start(t).Client()
	here, elsewhere := open(t, core.Config{Redis: client}, nil), open(t, core.Config{Redis: client}, nil)
	slot := core.Check{Limit: core.InFlight(1)}
	held := elsewhere.reserve(slot)
	for range 200 {
		require.False(t, here.reserve(slot).Decision.Allowed)
	}
	held.Release()
	assert.True(t, here.reserve(slot).Decision.Allowed)
}

// One process that floods must get just the answers that it would with no memory of refusals.
func TestFloodsAgreeWithTheInProcessStore(t *testing.T) {
	client := redistest.Start(t).Client()
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			rng, c := rand.New(rand.NewPCG(seed, 2)), newClock()
			plain, shared := open(t, core.Config{}, c), openCounted(t, core.Config{Redis: client}, c)
			limits := []core.Limit{
				core.TokenBucket(90, time.Minute).WithBurst(7), core.FixedWindow(20, time.Minute), core.SlidingWindow(40, time.Minute),
				core.Quota(20, core.Minute), core.TokenBucket(20, time.Minute).WithLockout(2 * time.Second), core.SlidingLog(20, time.Minute),
			}
			check := core.Check{Key: t.Name(), Limit: limits[int(seed)%len(limits)]}
			const calls = 3000
			for range calls {
				c.add(time.Duration(rng.IntN(2000)) * time.Microsecond)
				if rng.IntN(100) == 0 {
					check.Cost = 1 + rng.Int64N(8)
				}
				if rng.IntN(1000) == 0 {
					require.NoError(t, plain.Reset(ctx, check))
					require.NoError(t, shared.Reset(ctx, check))
				}
				want, got := plain.allow(check), shared.allow(check)
				if check.Limit == limits[5] { // entries leave a log unseen
					got.Used, got.Remaining = want.Used, want.Remaining
				}
				require.Equal(t, want, got)
				if rng.IntN(300) == 0 {
					c.add(max(want.RetryAfter-30*time.Millisecond, 0))
				}
			}
			assert.Less(t, shared.sent.Load(), int64(calls/2))
		})
	}
}

func TestFloodOfAShadowLimitRefusesNobody(t *testing.T) {
	l := open(t, core.Config{Redis: redistest.Start(t).Client()}, nil)
	enforced := core.Check{Name: "enforced", Limit: core.FixedWindow(300, day)}
	assert.Equal(t, 300, l.admitted(400, core.Check{Limit: core.FixedWindow(1, day).Shadow()}, enforced))
}
