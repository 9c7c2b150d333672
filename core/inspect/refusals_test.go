package inspect_test

import (
	"strconv"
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

func call(t *testing.T, limiter *core.Limiter, times int, checks ...core.Check) {
	for range times {
		_, err := limiter.Allow(t.Context(), checks...)
		require.NoError(t, err)
	}
}

func refusals(t *testing.T, inspector *inspect.Inspector, q inspect.Query) inspect.Refusals {
	found, err := inspector.ScanWithRefusals(t.Context(), q, func(inspect.Counter) {})
	require.NoError(t, err)
	return found
}

func TestRefusalsAddUpOverProcesses(t *testing.T) {
	for name, client := range map[string]redis.UniversalClient{
		"one server": redistest.Start(t).Client(), "cluster": redistest.StartCluster(t, 2, 0).Client(),
	} {
		t.Run(name, func(t *testing.T) {
			first, inspector := open(t, client)
			second, _ := open(t, client)
			free := core.Check{Name: "api", Key: "al\x1bice}", Limit: core.FixedWindow(5, time.Hour)}
			pro := free
			pro.Limit = core.FixedWindow(6, time.Hour)
			call(t, first, 205, free, core.Check{Name: "roomy", Limit: core.FixedWindow(999, time.Hour)})
			call(t, second, 11, pro)
			call(t, second, 9, core.Check{Name: "trial", Limit: core.FixedWindow(1, time.Hour).Shadow()})
			require.NoError(t, second.Close())

			// The first is still running, and writes by itself.
			var found inspect.Refusals
			require.Eventually(t, func() bool {
				found = refusals(t, inspector, inspect.Query{})
				return len(found.Callers) == 1 && found.Callers[0].Count == 210
			}, 20*time.Second, 20*time.Millisecond)
			got := found.Callers[0]
			assert.Equal(t, free.Key, got.Key)
			assert.Equal(t, pro.Limit, got.Limit, "that of the last refusal")
			assert.InDelta(t, time.Hour, got.RetryAfter, float64(time.Minute))
			assert.False(t, found.Partial)
			assert.Empty(t, refusals(t, inspector, inspect.Query{Keys: []string{"bob"}}).Callers)
		})
	}
}

func TestRecordOfRefusalsIsBoundedAndExpires(t *testing.T) {
	client := redistest.Start(t).Client()
	limiter, inspector := open(t, client)
	none := core.FixedWindow(0, time.Hour)
	call(t, limiter, 30, core.Check{Name: "flood", Key: "heavy", Limit: none})
	for i := range 1500 {
		call(t, limiter, 2, core.Check{Name: "flood", Key: strings.Repeat("x", i%200) + strconv.Itoa(i), Limit: none})
	}
	call(t, limiter, 1, core.Check{Name: "login", Key: "alice", Limit: none})
	require.NoError(t, limiter.Close())

	found := refusals(t, inspector, inspect.Query{})
	assert.True(t, found.Partial)
	require.Len(t, found.Callers, 200)
	assert.Equal(t, "heavy", found.Callers[0].Key)
	assert.Len(t, refusals(t, inspector, inspect.Query{Name: "login"}).Callers, 1, "another rule's flood does not hide it")

	keys := client.Keys(t.Context(), "*refused*").Val()
	require.Len(t, keys, 1)
	assert.InDelta(t, 5*time.Minute, client.TTL(t.Context(), keys[0]).Val(), float64(time.Minute))
}

func TestOnlyAFinalRefusalIsRecorded(t *testing.T) {
	limiter, inspector := open(t, redistest.Start(t).Client())
	call(t, limiter, 3, core.Check{Name: "waits", Limit: core.TokenBucket(1, 50*time.Millisecond), MaxWait: time.Minute})
	impatient := core.Check{Name: "gives up", Limit: core.TokenBucket(1, time.Hour), MaxWait: time.Second}
	call(t, limiter, 2, impatient)
	_, err := limiter.Peek(t.Context(), impatient)
	require.NoError(t, err)
	require.NoError(t, limiter.Close())

	found := refusals(t, inspector, inspect.Query{}).Callers
	require.Len(t, found, 1)
	assert.Equal(t, "gives up", found[0].Name)
	assert.EqualValues(t, 1, found[0].Count)
}
