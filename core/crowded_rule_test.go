package core_test

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/internal/testsupport/redistest"
)

// crowd has n new callers each use up a limit of 1, under the rule "crowded".
func crowd(l limiter, limit core.Limit, n int) {
	l.t.Helper()
	const callersPerCall = 20 // This saves round trips.
	for first := 0; first < n; first += callersPerCall {
		var checks []core.Check
		for i := range callersPerCall {
			checks = append(checks, core.Check{Name: "crowded", Key: strconv.Itoa(first + i), Limit: limit})
		}
		d := l.allow(checks...)
		require.True(l.t, d.Allowed, "caller %d: %+v", first, d)
	}
}

// neighbours are callers of another rule, which a crowd must leave as they were.
type neighbours struct{ usedUp, halfway, newcomer core.Check }

func newNeighbours(l limiter) neighbours {
	caller := func(key string) core.Check {
		return core.Check{Name: "login", Key: key, Limit: core.FixedWindow(10, day)}
	}
	n := neighbours{caller("used up"), caller("halfway"), caller("newcomer")}
	assert.Equal(l.t, 10, l.admitted(10, n.usedUp))
	assert.Equal(l.t, 5, l.admitted(5, n.halfway))
	return n
}

func (n neighbours) assertUntouched(l limiter) {
	l.t.Helper()
	assert.Equal(l.t, core.OverLimit, l.allow(n.usedUp).Reason)
	assert.Equal(l.t, 5, l.admitted(20, n.halfway))
	assert.Equal(l.t, 10, l.admitted(20, n.newcomer))
}

func TestCrowdedRuleGivesUpItsOwnCountersInProcess(t *testing.T) {
	t.Parallel()
	const maxKeys = 1000
	for _, check := range steadyChecks("", 1) {
		t.Run(check.Name, func(t *testing.T) {
			l := open(t, core.Config{MaxKeys: maxKeys}, nil)
			others := newNeighbours(l)
			crowd(l, check.Limit, 10*maxKeys)

			others.assertUntouched(l)
			assert.Equal(t, 1, l.admitted(2, core.Check{Name: "crowded", Key: "newcomer", Limit: check.Limit}))
			require.NoError(t, l.Close())
			assert.Equal(t, 1, l.warningsAbout("crowded"), l.log.String())
			assert.Zero(t, l.warningsAbout("login"))
		})
	}
}

func TestCrowdWhileRedisIsHealthyLeavesRoomForAnOutage(t *testing.T) {
	t.Parallel()
	const maxKeys = 400
	limits := map[string]core.Limit{}
	for _, check := range steadyChecks("", 1) {
		limits[check.Name] = check.Limit
	}
	sideBySide(t, limits, func(t *testing.T, limit core.Limit) {
		o := newOutage(t, (*redistest.Proxy).Refuse)
		l := o.instance(core.Config{MaxKeys: maxKeys}, nil)
		others := newNeighbours(l)
		crowd(l, limit, 4*maxKeys)

		o.beginAndOpenBreakers(l)
		others.assertUntouched(l)
		assert.Equal(t, 1, l.admitted(2, core.Check{Name: "crowded", Key: "newcomer", Limit: limit}))
		o.end(l)
		require.NoError(t, l.Close())
		assert.LessOrEqual(t, l.warningsAbout("crowded"), 1, l.log.String())
		assert.Zero(t, l.warningsAbout("login"))
	})
}

// The tests below measure the heap, and so cannot be parallel.

func TestMaxKeysBoundsTheBytesOfLongLogs(t *testing.T) {
	// Kept whole, these logs would take over 3 MB. The cap is about 50 kB.
	const maxKeys, callers, entries = 500, 200, 1000
	c := newClock()
	l := open(t, core.Config{MaxKeys: maxKeys}, c)
	before := heap()
	for caller := range callers {
		check := core.Check{Key: strconv.Itoa(caller), Limit: core.SlidingLog(entries, day)}
		for range entries {
			c.add(time.Millisecond)
			l.allow(check)
		}
	}
	assert.Less(t, heap()-before, 500_000)
}

func TestLogTooLongForMaxKeysAdmitsNoExtra(t *testing.T) {
	const limit = 20_000
	c := newClock()
	l := open(t, core.Config{MaxKeys: 500}, c)
	check := core.Check{Limit: core.SlidingLog(limit, day)}
	start := c.now()
	for range limit {
		require.True(t, l.allow(check).Allowed)
		c.add(time.Second)
	}
	assert.False(t, l.allow(check).Allowed)

	c.set(start.Add(day + (limit/2-1)*time.Second))
	assert.LessOrEqual(t, l.peek(check).Remaining, int64(limit/2), "entries may leave late, and never early")
	c.add(day)
	assert.EqualValues(t, limit, l.peek(check).Remaining)
}

func TestMaxKeysBoundsTheBytesOfLongKeys(t *testing.T) {
	// Kept whole, these keys would take 20 MB for each rule.
	const maxKeys, callers, bound = 5000, 300, 6_000_000
	padding := strings.Repeat("k", 64<<10)
	assertBounded := func(t *testing.T, l limiter) {
		before := heap()
		for caller := range callers {
			require.True(t, l.allow(steadyChecks(padding+strconv.Itoa(caller), 10)...).Allowed)
		}
		assert.Less(t, heap()-before, bound)
	}

	t.Run("in process", func(t *testing.T) {
		assertBounded(t, open(t, core.Config{MaxKeys: maxKeys}, nil))
	})
	t.Run("while Redis is healthy, and then in an outage", func(t *testing.T) {
		o := newOutage(t, (*redistest.Proxy).Refuse)
		l := o.instance(core.Config{MaxKeys: maxKeys}, nil)
		assertBounded(t, l)
		o.beginAndOpenBreakers(l)
		assertBounded(t, l)

		o.end(l)
		firstQuota := steadyChecks(padding+"0", 10)[0]
		o.direct.awaitStored(firstQuota, 2)
	})
}
