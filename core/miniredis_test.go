package core_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/internal/testsupport/redistest"
)

func TestMiniredisCounts(t *testing.T) {
	t.Parallel()
	assertSharedCounts(t, redistest.StartMiniredis(t).Client)
}

func TestMiniredisFollowsSetTime(t *testing.T) {
	t.Parallel()
	m := redistest.StartMiniredis(t)
	for name, start := range map[string]time.Time{
		"today":       time.Now().UTC().Truncate(day),
		"years ago":   time.Date(2009, time.November, 10, 0, 0, 0, 0, time.UTC),
		"years ahead": time.Date(2040, time.February, 28, 0, 0, 0, 0, time.UTC),
	} {
		t.Run(name, func(t *testing.T) {
			t.Run("frozen", func(t *testing.T) {
				m.SetTime(start)
				assertSharedCounts(t, m.Client)
			})
			t.Run("moved forwards", func(t *testing.T) { waitsEndOnTime(t, m, start) })
			t.Run("the last instant of a quota", func(t *testing.T) { quotaTurnsAtMidnight(t, m, start.Add(day)) })
		})
	}
}

func waitsEndOnTime(t *testing.T, m *redistest.Miniredis, now time.Time) {
	m.SetTime(now)
	l := openWatched(t, core.Config{Redis: m.Client(), Timeout: patient})
	for name, algorithm := range algorithms {
		check := core.Check{Key: t.Name(), Limit: algorithm(2, time.Hour)}
		require.True(t, decidedByRedis(t, l, costing(check, 2)).Allowed, name)
		d := decidedByRedis(t, l, check)
		require.Equal(t, core.OverLimit, d.Reason, name)
		assert.WithinDuration(t, now, d.ResetAt.Add(-d.ResetAfter), 0, name)

		now = now.Add(d.RetryAfter)
		m.SetTime(now.Add(-time.Microsecond))
		assert.False(t, decidedByRedis(t, l, check).Allowed, name)
		m.SetTime(now)
		assert.True(t, decidedByRedis(t, l, check).Allowed, name)
	}
	l.assertNoOutage()
}

// A limiter that lets its own time pass would take a clock frozen here to be in the next day.
func quotaTurnsAtMidnight(t *testing.T, m *redistest.Miniredis, midnight time.Time) {
	m.SetTime(midnight.Add(-time.Microsecond))
	l := openWatched(t, core.Config{Redis: m.Client(), Timeout: patient})
	quota := core.Check{Key: t.Name(), Limit: core.Quota(3, core.Day)}
	for used := range int64(3) {
		assert.Equal(t, used+1, decidedByRedis(t, l, quota).Used)
		time.Sleep(5 * time.Millisecond)
	}
	d := decidedByRedis(t, l, quota)
	assert.Equal(t, core.OverLimit, d.Reason)
	assert.Equal(t, time.Microsecond, d.RetryAfter)

	m.SetTime(midnight)
	d = decidedByRedis(t, l, quota)
	assert.EqualValues(t, 1, d.Used)
	assert.WithinDuration(t, midnight.Add(day), d.ResetAt, 0)

	// The limiter has no way to expect this jump.
	m.SetTime(midnight.Add(400 * day))
	assert.EqualValues(t, 1, decidedByRedis(t, l, quota).Used)
	l.assertNoOutage()
}

func TestMiniredisAgreesWithTheModel(t *testing.T) {
	t.Parallel()
	client := redistest.StartMiniredis(t).Client()
	for seed := range uint64(12) {
		runStory(t, client, seed)
	}
}
