package inspect_test

import (
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/core/inspect"
	"github.com/headgate/headgate/internal/testsupport/redistest"
)

func open(t *testing.T, client redis.UniversalClient) (*core.Limiter, *inspect.Inspector) {
	limiter, err := core.New(core.Config{Redis: client, Timeout: 5 * time.Second, OnFailure: core.FailClosed})
	require.NoError(t, err)
	t.Cleanup(func() { limiter.Close() })
	inspector, err := inspect.New(client, "")
	require.NoError(t, err)
	t.Cleanup(inspector.Close)
	return limiter, inspector
}

func scan(t *testing.T, inspector *inspect.Inspector, q inspect.Query) (found []inspect.Counter) {
	require.NoError(t, inspector.Scan(t.Context(), q, func(c inspect.Counter) { found = append(found, c) }))
	return found
}

func spend(t *testing.T, limiter *core.Limiter, check core.Check) {
	r, err := limiter.Reserve(t.Context(), check)
	require.NoError(t, err)
	require.True(t, r.Decision.Allowed)
	t.Cleanup(r.Release)
}

func TestCountersAgreeWithTheLimiter(t *testing.T) {
	limiter, inspector := open(t, redistest.StartRing(t, 2).Client())
	for text, algorithm := range map[string]string{
		"3/hour":                           "sliding window",
		"3/hour lockout 5h shadow":         "sliding window",
		"1/day burst 3":                    "token bucket",
		"3/90m fixed window":               "fixed window",
		"3/hour sliding log lockout 2h":    "sliding log",
		"3/year in Asia/Kathmandu":         "quota",
		"3/month anchored 2020-01-31":      "quota",
		"3 in flight":                      "in flight",
		"3/day token bucket lockout 2 day": "token bucket",
	} {
		limit, err := core.ParseLimit(text)
		require.NoError(t, err)
		check := core.Check{Name: text, Key: "a{b} %", Limit: limit, Cost: 3}
		spend(t, limiter, check)
		check.Cost = 1
		want, err := limiter.Peek(t.Context(), check)
		require.NoError(t, err)

		read, err := inspector.Read(t.Context(), check)
		require.NoError(t, err)
		judged := scan(t, inspector, inspect.Query{Name: text, Limits: func(_, _ string) []core.Limit { return []core.Limit{core.Unlimited(), limit} }})
		blind := scan(t, inspector, inspect.Query{Name: text})
		all := append(append(read, judged...), blind...)
		require.Len(t, all, 3, text)
		for i, c := range all {
			assert.Equal(t, []string{text, check.Key, algorithm}, []string{c.Name, c.Key, c.Algorithm})
			assert.Equal(t, want.Used, c.Used, text)
			assert.Equal(t, want.LockedOut, c.LockedOut, text)
			assert.Equal(t, []int64{3, 3, 0}[i], c.Capacity, text)
			if i < 2 || algorithm != "token bucket" {
				assert.InDelta(t, want.ResetAfter, c.ResetAfter, float64(5*time.Second), text)
			}
		}
		require.NoError(t, inspector.Reset(t.Context(), blind...))
		assert.Empty(t, scan(t, inspector, inspect.Query{Name: text}), text)
	}
}

func TestScanSkipsWhatIsNoLiveCounter(t *testing.T) {
	client := redistest.Start(t).Client()
	limiter, inspector := open(t, client)
	long := strings.Repeat("x", 129)
	spend(t, limiter, core.Check{Name: "ended", Key: "k", Limit: core.FixedWindow(5, time.Millisecond)})
	client.Persist(t.Context(), "hg:{k}ended:f1000u")
	spend(t, limiter, core.Check{Name: "n", Key: "", Limit: core.FixedWindow(5, time.Hour)})
	spend(t, limiter, core.Check{Name: long, Key: long, Limit: core.FixedWindow(5, time.Hour)})
	state, err := client.Get(t.Context(), "hg:{%}n:f1h").Result()
	require.NoError(t, err)
	for _, key := range []string{
		"hg:{k}n:f1h:rABC", "hg:{%%}:rABC", "hg:{k}n:r", "hg:{}n:f1h", "hg:{k}n:f60m", "hg:{k}n:f0h", "hg:{k}n:f", "hg:{k}n:?1h", "hg:{k}n:i1h",
		"hg:{%zz}n:f1h", "hg:{%41}n:f1h", "hg:{#k}n:f1h", "hg:{k}n:f99999999999d", "hg:{k}n:", "hg:{k}", "hg:v2:{k}n:f1h", "hg:{k}wrongtype:l1h",
	} {
		require.NoError(t, client.Set(t.Context(), key, state, 0).Err())
	}
	require.NoError(t, client.Set(t.Context(), "hg:{k}garbage:f1h", "garbage", 0).Err())
	require.NoError(t, client.LPush(t.Context(), "hg:{k}list:f1h", "x").Err())
	time.Sleep(2 * time.Millisecond) // for the window to end on Redis's clock

	assert.Len(t, scan(t, inspector, inspect.Query{}), 2)
	assert.True(t, scan(t, inspector, inspect.Query{Name: long})[0].Hashed)
	assert.Equal(t, long, scan(t, inspector, inspect.Query{Keys: []string{long}})[0].Key)
	assert.Equal(t, "garbage", client.Get(t.Context(), "hg:{k}garbage:f1h").Val(), "a scan mends nothing")
	assert.Error(t, inspector.Reset(t.Context(), inspect.Counter{RedisKey: "session:1"}))
}

func TestBucketRefillsOnlyUnderAKnownLimit(t *testing.T) {
	limiter, inspector := open(t, redistest.Start(t).Client())
	limit := core.TokenBucket(core.MaxCount, time.Hour)
	spend(t, limiter, core.Check{Name: "n", Key: "k", Limit: limit, Cost: 7})
	assert.EqualValues(t, 7, scan(t, inspector, inspect.Query{})[0].Used)
	assert.Empty(t, scan(t, inspector, inspect.Query{Limits: func(_, _ string) []core.Limit { return []core.Limit{limit} }}))
}

func TestABucketKeepsItsRefillThroughABlockWithoutItsLimit(t *testing.T) {
	limiter, inspector := open(t, redistest.Start(t).Client())
	check := core.Check{Name: "n", Key: "k", Limit: core.TokenBucket(60_000, time.Minute), Cost: 60_000}
	spend(t, limiter, check)
	time.Sleep(300 * time.Millisecond)
	blocked, err := inspector.Block(t.Context(), time.Hour, scan(t, inspector, inspect.Query{})...)
	require.NoError(t, err)
	require.True(t, blocked[0].LockedOut)
	time.Sleep(300 * time.Millisecond)
	_, err = inspector.Unblock(t.Context(), blocked...)
	require.NoError(t, err)

	d, err := limiter.Peek(t.Context(), check)
	require.NoError(t, err)
	assert.GreaterOrEqual(t, d.Remaining, int64(600))
	assert.Positive(t, d.Used, "the usage stays")

	_, err = inspector.Adjust(t.Context(), -1, blocked[0])
	assert.ErrorContains(t, err, "without its limit")
}

func TestABucketKeepsItsUsageThroughABlockWithoutItsLimit(t *testing.T) {
	client := redistest.Start(t).Client()
	limiter, inspector := open(t, client)
	spend(t, limiter, core.Check{Name: "n", Key: "k", Limit: core.TokenBucket(10, time.Hour).WithBurst(1000), Cost: 900})
	counters := scan(t, inspector, inspect.Query{})
	assertKept := func(after []inspect.Counter, err error) {
		t.Helper()
		require.NoError(t, err)
		assert.EqualValues(t, 900, after[0].Used)
		assert.Greater(t, client.PTTL(t.Context(), after[0].RedisKey).Val(), 90*time.Hour, "the key lasts until the bucket has refilled")
	}
	assertKept(inspector.Block(t.Context(), time.Minute, counters...))
	assertKept(inspector.Unblock(t.Context(), counters...))

	blocked, err := inspector.Block(t.Context(), core.MaxPeriod, counters...)
	assertKept(blocked, err)
	assert.True(t, blocked[0].LockedOut, "the longest block holds")
}
