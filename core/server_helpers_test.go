package core_test

import (
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
)

// decidedByRedis makes one call, and stops the test if the policy decided it.
func decidedByRedis(t *testing.T, l watched, check core.Check) core.Decision {
	t.Helper()
	d := l.allow(check)
	require.NoError(t, d.StoreErr)
	return d
}

// assertSharedCounts checks every kind of limit on two limiters. The fallback
// would also count, but only the server can make two limiters share a count.
func assertSharedCounts(t *testing.T, connect func() *redis.Client) {
	t.Helper()
	a := openWatched(t, core.Config{Redis: connect(), Timeout: patient})
	b := openWatched(t, core.Config{Redis: connect(), Timeout: patient})
	limits := []core.Limit{core.Quota(5, core.Year), core.SlidingLog(5, 365*day).WithLockout(time.Hour)}
	for _, algorithm := range algorithms {
		limits = append(limits, algorithm(5, 365*day))
	}
	for _, limit := range limits {
		check := core.Check{Name: limit.String(), Key: t.Name(), Limit: limit}
		r := a.reserve(costing(check, 3))
		require.NoError(t, r.Decision.StoreErr, limit)
		assert.EqualValues(t, 1, decidedByRedis(t, b, check).Remaining, limit)
		a.settle(r, 1)
		assert.True(t, decidedByRedis(t, b, costing(check, 3)).Allowed, limit)
		assert.Equal(t, core.OverLimit, decidedByRedis(t, a, check).Reason, limit)
		require.NoError(t, b.Reset(ctx, check))
		assert.EqualValues(t, 4, decidedByRedis(t, a, check).Remaining, limit)
	}

	slot := core.Check{Key: t.Name(), Limit: core.InFlight(1)}
	held := a.reserve(slot)
	assert.True(t, held.Decision.Allowed)
	assert.False(t, b.peek(slot).Allowed)
	held.Release()
	assert.True(t, b.peek(slot).Allowed)

	a.assertNoOutage()
	b.assertNoOutage()
}
