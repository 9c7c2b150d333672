package core_test

import (
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/internal/testsupport/redistest"
)

// refundLoad is traffic that reserves from one sliding log, and settles when its handler ends.
type refundLoad struct {
	limiters    int
	randomOrder bool // Handlers take 0 to 4 s. Otherwise each takes 2 s, so they end in order.
	costs       func(rng *rand.Rand) (estimate, actual int64)
}

func refundEverything(*rand.Rand) (estimate, actual int64) { return 1, 0 }

func countOneInFive(rng *rand.Rand) (estimate, actual int64) {
	return 1, pick[int64](rng, 0, 0, 0, 0, 1)
}

func refundAPart(rng *rand.Rand) (estimate, actual int64) {
	estimate = 1 + rng.Int64N(50)
	return estimate, rng.Int64N(estimate + 1)
}

func TestCalmUnderSlidingLogRefunds(t *testing.T) {
	parallelUnlessFullScale(t)
	for name, load := range map[string]refundLoad{
		"in order, all refunded":     {limiters: 1, costs: refundEverything},
		"in order, some count":       {limiters: 3, costs: countOneInFive},
		"in order, partly refunded":  {limiters: 1, costs: refundAPart},
		"at random, all refunded":    {limiters: 3, randomOrder: true, costs: refundEverything},
		"at random, some count":      {limiters: 1, randomOrder: true, costs: countOneInFive},
		"at random, partly refunded": {limiters: 3, randomOrder: true, costs: refundAPart},
	} {
		t.Run(name, func(t *testing.T) {
			parallelUnlessFullScale(t)
			load.run(t)
		})
	}
}

func (load refundLoad) run(t *testing.T) {
	server := redistest.Start(t, "--slowlog-log-slower-than", "5000", "--slowlog-max-len", "10000")
	check := core.Check{Name: "login", Limit: core.SlidingLog(100_000_000, time.Hour)}
	limiters := make([]watched, load.limiters)
	for i := range limiters {
		limiters[i] = openWatched(t, core.Config{Redis: server.Client()})
		limiters[i].recovers(check)
	}

	var counted, failed atomic.Int64
	offerLoad(scaledRate(1500), 4*time.Second, func(i int) {
		rng := rand.New(rand.NewPCG(uint64(i), 1))
		estimate, actual := load.costs(rng)
		counted.Add(actual)
		r, err := limiters[i%len(limiters)].Reserve(ctx, costing(check, estimate))
		if !assert.NoError(t, err) {
			return
		}
		time.Sleep(load.handlerTime(rng))
		if r.Settle(ctx, actual) != nil || r.Decision.StoreErr != nil {
			failed.Add(1)
		}
	})

	assert.Zero(t, failed.Load(), "requests that Redis did not both decide and settle")
	assert.Equal(t, counted.Load(), open(t, core.Config{Redis: server.Client()}, nil).peek(check).Used)
	if fullScale {
		assertScriptsWereShort(t, server.Client())
	}
	for _, l := range limiters {
		l.assertNoOutage()
	}
}

func (load refundLoad) handlerTime(rng *rand.Rand) time.Duration {
	if load.randomOrder {
		return time.Duration(rng.Int64N(int64(4 * time.Second)))
	}
	return 2 * time.Second
}

func assertScriptsWereShort(t *testing.T, admin *redis.Client) {
	t.Helper()
	slow, err := admin.SlowLogGet(ctx, 10000).Result()
	require.NoError(t, err)
	var slowest time.Duration
	for _, entry := range slow {
		slowest = max(slowest, entry.Duration)
	}
	t.Logf("%d commands took over 5 ms, the slowest of those %v", len(slow), slowest)
	// The slow log also counts time when Redis was not running, so a few entries prove nothing.
	assert.LessOrEqual(t, len(slow), 10, "commands that took over 5 ms")
	assert.Less(t, slowest, 25*time.Millisecond)
}

// The size of a command, unlike its time, does not depend on the machine.
func TestRefundFromTheMiddleOfALongLogIsMadeInSmallSteps(t *testing.T) {
	t.Parallel()
	client, c := redistest.Start(t).Client(), newClock()
	l := open(t, core.Config{Redis: client}, c)
	check := core.Check{Limit: core.SlidingLog(10_000, time.Hour)}
	var reservations []*core.Reservation
	for range 2000 {
		c.add(time.Millisecond)
		reservations = append(reservations, l.reserve(check))
	}
	require.NoError(t, client.ConfigResetStat(ctx).Err())
	l.settle(reservations[1000], 0)
	assert.EqualValues(t, 1999, l.peek(check).Used)

	// One removes the entry, and one more each 400 of the 999 that follow it.
	stats := client.InfoMap(ctx, "commandstats").Item("Commandstats", "cmdstat_zrem")
	assert.Contains(t, stats, "calls=4,")
}

func TestRefundToALongLogLandsThoughItsCallerHasLeft(t *testing.T) {
	t.Parallel()
	for name, interrupt := range map[string]func(faulty, limiter){
		"its reply is late": func(f faulty, _ limiter) {
			f.Hold()
			time.AfterFunc(2*brief, f.Heal)
		},
		"the limiter closes": func(_ faulty, l limiter) {
			time.AfterFunc(100*time.Millisecond, func() { _ = l.Close() })
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := startFaulty(t)
			l := open(t, core.Config{Redis: f.client, Timeout: brief}, nil)
			direct := open(t, core.Config{Redis: f.server.Client()}, nil)
			check := core.Check{Limit: core.SlidingLog(100_000, time.Hour)}
			l.recovers(check)
			l.settle(l.reserve(check), 0) // so that Redis has the script
			direct.admitted(500, check)
			r := l.reserve(costing(check, 1000))
			direct.admitted(1000, check)

			interrupt(f, l)
			_ = r.Settle(ctx, 0) // it may time out
			assert.Eventually(t, func() bool { return direct.peek(check).Used == 1500 }, 30*time.Second, 20*time.Millisecond)
		})
	}
}
