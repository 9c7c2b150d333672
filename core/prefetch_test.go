package core_test

import (
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/internal/testsupport/redistest"
)

// prefetching is a limiter with a check that prefetches, and another limiter that sees what Redis holds.
type prefetching struct {
	counted
	check core.Check
	other limiter
}

// prefetchable are limits of n that earn nothing back during a test.
func prefetchable(n int64) map[string]core.Limit {
	return map[string]core.Limit{
		"TokenBucket":   core.TokenBucket(1, 10*time.Minute).WithBurst(n).Prefetch(),
		"FixedWindow":   core.FixedWindow(n, day).Prefetch(),
		"SlidingWindow": core.SlidingWindow(n, day).Prefetch(),
		"Quota":         steadyQuota(n).Prefetch(),
	}
}

func forEveryPrefetch(t *testing.T, n int64, story func(t *testing.T, p prefetching)) {
	client := redistest.Start(t).Client()
	sideBySide(t, prefetchable(n), func(t *testing.T, limit core.Limit) {
		check := core.Check{Name: t.Name(), Key: "tenant", Limit: limit}
		story(t, prefetching{openCounted(t, core.Config{Redis: client}, nil), check, open(t, core.Config{Redis: client}, nil)})
	})
}

// warmUp makes calls until the process holds at least 20 units, and returns how many it made.
func (p prefetching) warmUp() (calls int64) {
	p.t.Helper()
	for p.other.stored(p.check) < calls+20 {
		require.Less(p.t, calls, int64(500), "nothing was charged ahead")
		require.Equal(p.t, 10, p.admitted(10, p.check))
		calls += 10
	}
	return calls
}

func TestPrefetchRefusesLimitsThatItCannotServe(t *testing.T) {
	for why, limit := range map[string]core.Limit{
		"a sliding log cannot prefetch":           core.SlidingLog(5, day).Prefetch(),
		"an in-flight limit cannot prefetch":      core.InFlight(5).Prefetch(),
		"cannot both prefetch and lock out":       core.FixedWindow(5, day).Prefetch().WithLockout(day),
		"charged ahead would start the lockout":   core.FixedWindow(5, day).WithLockout(day).Prefetch(),
		"the count is -1, and must be from 0 to ": core.FixedWindow(-1, day).Prefetch(),
	} {
		assert.ErrorContains(t, limit.Validate(), why)
	}
	assert.Equal(t, core.Unlimited(), core.Unlimited().Prefetch())
}

func TestPrefetchAsText(t *testing.T) {
	for text, want := range map[string]core.Limit{
		"1000/s prefetch":                      core.SlidingWindow(1000, time.Second).Prefetch(),
		"1000/s, Pre-fetch, burst 50":          core.TokenBucket(1000, time.Second).WithBurst(50).Prefetch(),
		"1M/month overage 5 (prefetch) shadow": core.Quota(1e6, core.Month).WithOverage(5).Prefetch().Shadow(),
	} {
		for _, spelling := range []string{text, want.String()} {
			got, err := core.ParseLimit(spelling)
			require.NoError(t, err)
			assert.Equal(t, want, got, spelling)
		}
	}
	for text, why := range map[string]string{
		"5/m prefetch sliding log": "a sliding log cannot prefetch",
		"5/m prefetch lockout 1h":  "cannot both prefetch and lock out",
		"5 in flight, prefetch":    "an in-flight limit cannot prefetch",
		"5/m prefetch prefetch":    "twice",
	} {
		_, err := core.ParseLimit(text)
		assert.ErrorContains(t, err, why, text)
	}
}

func TestPrefetchAnswersABusyCallerInProcess(t *testing.T) {
	forEveryPrefetch(t, 1_000_000, func(t *testing.T, p prefetching) {
		for i := range int64(20_000) {
			d := p.allow(p.check)
			require.True(t, d.Allowed)
			require.NoError(t, d.StoreErr)
			require.Equal(t, 1_000_000-i-1, d.Remaining, "a lone process's figures do not lag")
		}
		assert.Less(t, p.sent.Load(), int64(200))
		p.other.awaitStored(p.check, 20_000)
	})
}

func TestPrefetchGivesBackAtClose(t *testing.T) {
	forEveryPrefetch(t, 1_000_000, func(t *testing.T, p prefetching) {
		calls := p.warmUp()
		require.NoError(t, p.Close())
		assert.Equal(t, calls, p.other.stored(p.check))
	})
}

func TestPrefetchLeavesQuietCallersAlone(t *testing.T) {
	c := newClock()
	l := openCounted(t, core.Config{Redis: redistest.Start(t).Client()}, c)
	check := core.Check{Limit: core.FixedWindow(1_000_000, day).Prefetch()}
	for range 50 {
		c.add(600 * time.Millisecond)
		require.EqualValues(t, 1, l.sentBy(func() { l.allow(check) }))
	}
	for i := range 500 {
		check.Key = strconv.Itoa(i)
		require.EqualValues(t, 2, l.sentBy(func() { l.admitted(2, check) }))
	}
	check.Key = strings.Repeat("long", 200)
	assert.EqualValues(t, 100, l.sentBy(func() { l.admitted(100, check) }), "a slice would have to keep the key")
}

func TestPrefetchIsExactNearTheLimit(t *testing.T) {
	forEveryPrefetch(t, 1000, func(t *testing.T, p prefetching) {
		require.Equal(t, 980, p.admitted(980, p.check))
		for used := int64(981); used <= 1000; used++ {
			assert.EqualValues(t, 1, p.sentBy(func() { assert.True(t, p.allow(p.check).Allowed) }))
			assert.Equal(t, used, p.other.stored(p.check))
		}
		assert.False(t, p.allow(p.check).Allowed)
	})
}

func TestPrefetchDoesNotKeepALargeCostOut(t *testing.T) {
	forEveryPrefetch(t, 10_000, func(t *testing.T, p prefetching) {
		calls := p.warmUp()
		assert.True(t, p.allow(costing(p.check, 10_000-calls)).Allowed)
		assert.False(t, p.allow(p.check).Allowed)
	})
}

func TestPrefetchIsAllOrNothing(t *testing.T) {
	forEveryPrefetch(t, 1_000_000, func(t *testing.T, p prefetching) {
		calls := p.warmUp()
		var own core.Decision
		tenant := costing(p.check, 3)
		tenant.Result = &own
		user := core.Check{Name: t.Name(), Key: "user", Limit: core.SlidingLog(5, day)}
		assert.Equal(t, 5, p.admitted(8, core.Check{Limit: core.Unlimited()}, tenant, user))
		assert.True(t, own.Allowed)
		assert.Equal(t, calls+15, own.Used)
		p.other.awaitStored(p.check, calls+15)
	})
}

func TestPrefetchWithReserve(t *testing.T) {
	forEveryPrefetch(t, 1_000_000, func(t *testing.T, p prefetching) {
		want := p.warmUp()
		sent := p.sentBy(func() {
			for i := range int64(2000) {
				p.settle(p.reserve(costing(p.check, 5)), i%8)
				want += i % 8
			}
		})
		assert.Less(t, sent, int64(200), "corrections stay in the slice")

		overrun, late := p.reserve(p.check), p.reserve(costing(p.check, 5))
		p.settle(overrun, 500_000)
		p.other.awaitStored(p.check, want+500_000+5)
		p.settle(late, 2)
		assert.Equal(t, want+500_000+2, p.other.stored(p.check), "a correction after the slice has ended")
	})
}

func TestPrefetchYieldsToChangesHere(t *testing.T) {
	forEveryPrefetch(t, 1_000_000, func(t *testing.T, p prefetching) {
		assert.Equal(t, p.warmUp(), p.peek(p.check).Used, "Peek")
		require.NoError(t, p.Reset(ctx, p.check))

		p.warmUp()
		require.NoError(t, p.Reset(ctx, p.check))
		assert.EqualValues(t, 1, p.allow(p.check).Used, "Reset")
		require.NoError(t, p.Reset(ctx, p.check))

		p.warmUp()
		require.NoError(t, p.Adjust(ctx, 1_000_000, p.check))
		assert.False(t, p.allow(p.check).Allowed, "Adjust")
		require.NoError(t, p.Reset(ctx, p.check))

		p.warmUp()
		require.NoError(t, p.Block(ctx, day, p.check))
		assert.False(t, p.allow(p.check).Allowed, "Block")
	})
}

func TestPrefetchYieldsToALoweredLimit(t *testing.T) {
	client := redistest.Start(t).Client()
	check := core.Check{Limit: steadyQuota(1_000_000).Prefetch()}
	p := prefetching{openCounted(t, core.Config{Redis: client}, nil), check, open(t, core.Config{Redis: client}, nil)}
	calls := p.warmUp()
	current, _ := p.usage(check)
	assert.Equal(t, calls, current.Used, "Usage")

	p.admitted(100, check)
	check.Limit = steadyQuota(calls + 103).Prefetch()
	assert.Equal(t, 3, p.admitted(10, check))
}

func TestPrefetchSeesABlockFromElsewhereWithinASecond(t *testing.T) {
	client, c := redistest.Start(t).Client(), newClock()
	check := core.Check{Limit: core.FixedWindow(1_000_000, day).Prefetch()}
	p := prefetching{openCounted(t, core.Config{Redis: client}, c), check, open(t, core.Config{Redis: client}, c)}
	p.warmUp()
	require.NoError(t, p.other.Block(ctx, day, check))
	c.add(time.Second)
	assert.False(t, p.allow(check).Allowed)
}

func TestPrefetchRefundSparesACounterThatWasResetElsewhere(t *testing.T) {
	forEveryPrefetch(t, 1_000_000, func(t *testing.T, p prefetching) {
		p.warmUp()
		require.NoError(t, p.other.Reset(ctx, p.check))
		p.other.spendOnRedis(p.check, 7)
		require.NoError(t, p.Close())
		assert.EqualValues(t, 7, p.other.stored(p.check))
	})
}

func TestPrefetchThroughAnOutage(t *testing.T) {
	forEveryOutage(t, func(t *testing.T, o outage) {
		check := core.Check{Limit: steadyQuota(1_000_000).Prefetch()}
		p := prefetching{counted{limiter: o.instance(core.Config{}, nil)}, check, o.direct}
		calls := p.warmUp()
		o.begin()
		var byPolicy int
		for range 2000 {
			d := p.allow(check)
			require.True(t, d.Allowed)
			if d.StoreErr != nil {
				byPolicy++
			}
		}
		assert.Positive(t, byPolicy)
		o.end(p.limiter)
		o.direct.awaitStored(check, calls+2000)
	})
}

func TestPrefetchGivesBackAQuotaAfterAnOutage(t *testing.T) {
	o := newOutage(t, (*redistest.Proxy).Refuse)
	check := core.Check{Limit: steadyQuota(1_000_000).Prefetch()}
	p := prefetching{counted{limiter: o.instance(core.Config{}, nil)}, check, o.direct}
	calls := p.warmUp()
	o.begin()
	assert.Error(t, p.peek(check).StoreErr, "it ends the slice, whose refund fails")
	o.end(p.limiter)
	o.direct.awaitStored(check, calls)
}

func TestPrefetchOnCluster(t *testing.T) {
	cluster := redistest.StartCluster(t, 2, 0)
	l, other := openCounted(t, core.Config{Redis: cluster.Client()}, nil), open(t, core.Config{Redis: cluster.Client()}, nil)
	global := core.Check{Name: "global", Limit: core.FixedWindow(1_000_000, day).Prefetch()}
	tenant := func(i int) core.Check {
		return core.Check{Name: "tenant", Key: strconv.Itoa(i), Limit: steadyQuota(5000).Prefetch()}
	}
	together(4, func(i int) { assert.Equal(t, 5000, l.admitted(5100, global, tenant(i))) })
	assert.Less(t, l.sent.Load(), int64(4000))
	require.NoError(t, l.Close())
	assert.EqualValues(t, 20_000, other.stored(global))
}

func TestPrefetchGivesALoneProcessItsWholeLimit(t *testing.T) {
	l := open(t, core.Config{Redis: redistest.Start(t).Client()}, nil)
	for round := range 20 {
		check := core.Check{Key: strconv.Itoa(round), Limit: steadyQuota(1024).Prefetch()}
		together(256, func(int) { assert.Equal(t, 4, l.admitted(4, check)) })
	}
}

func TestPrefetchServesARefusedCallFromASliceThatCameLate(t *testing.T) {
	const limit, cost = 1_000_000, 5000
	server := redistest.Start(t)
	proxy := redistest.NewProxy(t, server.Addr)
	proxy.Delay(time.Millisecond) // over a quicker link, the call would wait for the fetch's flight
	client := redis.NewClient(&redis.Options{Addr: proxy.Addr})
	t.Cleanup(func() { assert.NoError(t, client.Close()) })
	check := core.Check{Limit: steadyQuota(limit).Prefetch()}
	now := newClock()
	other := open(t, core.Config{Redis: server.Client()}, now)
	var armed, fetched atomic.Bool
	refused := make(chan struct{}, 1)
	client.AddHook(redistest.AfterPipeline(func() {
		switch {
		case !armed.Load():
		case other.stored(check) == limit:
			armed.Store(false)
			refused <- struct{}{}
		case other.stored(check) > cost && !fetched.Swap(true):
			// The slice is charged. Its reply is held up until others have used the rest, and the call has been refused.
			assert.NoError(t, other.Adjust(ctx, limit-other.stored(check), check))
			<-refused
		}
	}))
	l := open(t, core.Config{Redis: client, Timeout: 4 * time.Second}, now)
	require.Equal(t, 3, l.admitted(3, check)) // now it is busy, and the next call fetches a slice
	armed.Store(true)
	assert.True(t, l.allow(costing(check, cost)).Allowed)
	assert.True(t, fetched.Load())
}

func TestPrefetchEndsExactWhenClosedUnderTraffic(t *testing.T) {
	client := redistest.Start(t).Client()
	other := open(t, core.Config{Redis: client}, nil)
	for round := range 30 {
		l := open(t, core.Config{Redis: client}, nil)
		tenant := core.Check{Key: strconv.Itoa(round), Limit: steadyQuota(1e9).Prefetch()}
		user := core.Check{Key: tenant.Key, Limit: core.FixedWindow(1e9, day)}
		var admitted atomic.Int64
		together(16, func(int) {
			for d, err := l.Allow(ctx, tenant, user); err == nil && d.Allowed; d, err = l.Allow(ctx, tenant, user) {
				if admitted.Add(1) == 200 {
					assert.NoError(t, l.Close())
				}
			}
		})
		require.Equal(t, admitted.Load(), other.stored(tenant))
	}
}

func TestPrefetchBesideACheckThatRedisMisses(t *testing.T) {
	o := newOutage(t, (*redistest.Proxy).Hang)
	check := core.Check{Limit: steadyQuota(1_000_000).Prefetch()}
	p := prefetching{counted{limiter: o.instance(core.Config{}, nil)}, check, o.direct}
	calls := p.warmUp()
	o.begin()
	// The slice ends while the call waits for Redis, so its units cannot be put back there.
	endSlice := closedAfter(func() { p.peek(check) })
	d := p.allow(costing(check, 2), core.Check{Limit: core.FixedWindow(5, day), OnFailure: endSlice})
	assert.Equal(t, core.Unavailable, d.Reason)
	assert.Error(t, d.StoreErr)
	o.end(p.limiter)
	assert.EventuallyWithT(t, func(t *assert.CollectT) { assert.Equal(t, calls, o.direct.stored(check)) }, 2*eventually, poll)
}

func TestPrefetchKeepsItsOwnCopyOfAKey(t *testing.T) {
	forEveryPrefetch(t, 1_000_000, func(_ *testing.T, p prefetching) {
		buffer := []byte(p.check.Key)
		borrowed := p
		borrowed.check.Key = unsafe.String(&buffer[0], len(buffer)) // as Fiber's strings are
		calls := borrowed.warmUp()
		copy(buffer, "reused")
		p.other.awaitStored(p.check, calls)
	})
}

func TestShortcutsWithAZoneThatIsLoadedForEachCall(t *testing.T) {
	l := openCounted(t, core.Config{Redis: redistest.Start(t).Client()}, nil)
	for _, text := range []string{"5/year in Europe/Berlin", "1M/year in Europe/Berlin prefetch", "5/year in UTC+02:00"} {
		assert.Less(t, l.sentBy(func() {
			for range 1000 {
				limit, err := core.ParseLimit(text)
				require.NoError(t, err)
				l.allow(core.Check{Name: text, Limit: limit})
			}
		}), int64(500), text)
	}
}

func TestZonesThatShareANameStayApart(t *testing.T) {
	berlin, err := time.LoadLocation("Europe/Berlin")
	require.NoError(t, err)
	daily := core.Quota(1, core.Day)
	here := daily.In(time.FixedZone("here", 3600))
	assert.True(t, here == daily.In(time.FixedZone("here", 3600)))
	assert.False(t, here == daily.In(time.FixedZone("here", 7200)))
	assert.False(t, daily.In(berlin) == daily.In(time.FixedZone("Europe/Berlin", 3600)))
}
