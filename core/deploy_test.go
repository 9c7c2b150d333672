package core_test

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/internal/testsupport/redistest"
)

// deploy is the old code and the present code on one Redis.
type deploy struct {
	t            *testing.T
	old, present version
	// limiter is the present code's, for the verbs that the old code lacks.
	limiter limiter
}

func TestDeploySharesRedisWithTheOldCode(t *testing.T) {
	t.Parallel()
	driver := buildOldDriver(t)
	stories := map[string]func(deploy){
		"in turn":        deploy.countInTurn,
		"at once":        deploy.countAtOnce,
		"slots":          deploy.shareSlots,
		"lockout":        deploy.lockOut,
		"block":          deploy.block,
		"adjust":         deploy.adjust,
		"overage":        deploy.useOverage,
		"a quota's turn": deploy.turnQuota,
	}
	sideBySide(t, stories, func(t *testing.T, story func(deploy)) {
		server := redistest.Start(t)
		l := open(t, core.Config{Redis: server.Client()}, nil)
		story(deploy{t, startOldVersion(t, driver, server.Addr), &presentVersion{limiter: l}, l})
	})
}

func (d deploy) assertBothSee(used int64, check core.Check) {
	d.t.Helper()
	assert.Equal(d.t, used, d.old.peek(check).Used, "the old code, on %s of %s", check.Name, check.Key)
	assert.Equal(d.t, used, d.present.peek(check).Used, "the present code, on %s of %s", check.Name, check.Key)
}

// inBothOrders runs story with each version as the first. key tells the two runs apart.
func (d deploy) inBothOrders(story func(key string, first, second version)) {
	story("old first", d.old, d.present)
	story("present first", d.present, d.old)
}

func (d deploy) countInTurn() {
	d.inBothOrders(func(key string, first, second version) {
		for _, check := range steadyChecks(key, 100) {
			first.reserve(check, 30)
			d.assertBothSee(30, check)
			second.reserve(check, 20)
			d.assertBothSee(50, check)
			first.settle(10)
			d.assertBothSee(30, check)
			second.settle(25)
			d.assertBothSee(35, check)
			assert.False(d.t, first.reserve(check, 66).Allowed, check.Name)
			assert.True(d.t, second.reserve(check, 65).Allowed, check.Name)
			d.assertBothSee(100, check)
		}
	})
}

func (d deploy) countAtOnce() {
	const limit, callsEach = 150, 100
	versions := []version{d.old, d.present}
	for _, check := range steadyChecks("admitted exactly", limit) {
		var admitted atomic.Int64
		together(len(versions), func(i int) {
			for range callsEach {
				if versions[i].reserve(check, 1).Allowed {
					admitted.Add(1)
				}
			}
		})
		assert.EqualValues(d.t, limit, admitted.Load(), check.Name)
		d.assertBothSee(limit, check)
	}
	for _, check := range steadyChecks("refunded", 1000) {
		together(len(versions), func(i int) {
			for range callsEach {
				assert.True(d.t, versions[i].reserve(check, 5).Allowed, check.Name)
				versions[i].settle(2)
			}
		})
		d.assertBothSee(2*callsEach*2, check)
	}
}

func (d deploy) shareSlots() {
	d.inBothOrders(func(key string, first, second version) {
		check := core.Check{Name: "slots", Key: key, Limit: core.InFlight(3)}
		assert.True(d.t, first.reserve(check, 2).Allowed)
		assert.False(d.t, second.reserve(check, 2).Allowed)
		assert.True(d.t, second.reserve(check, 1).Allowed)
		d.assertBothSee(3, check)
		first.release()
		d.assertBothSee(1, check)
		second.release()
		d.assertBothSee(0, check)
	})
}

func (d deploy) lockOut() {
	d.inBothOrders(func(key string, first, second version) {
		for _, check := range steadyChecks(key, 10) {
			check.Limit = check.Limit.WithLockout(time.Hour)
			second.reserve(check, 4)
			first.reserve(check, 6)
			assert.Equal(d.t, sharedAnswer{LockedOut: true, Used: 10}, second.reserve(check, 1), check.Name)

			first.settle(0) // Refunding the call that set a lockout lifts it.
			assert.Equal(d.t, sharedAnswer{Allowed: true, Used: 5}, second.reserve(check, 1), check.Name)
		}
	})
}

// The old code need not obey a block, but it must not take the counter for garbage.
func (d deploy) block() {
	for _, check := range steadyChecks("blocked", 100) {
		d.old.reserve(check, 30)
		require.NoError(d.t, d.limiter.Block(ctx, time.Hour, check))
		assert.False(d.t, d.present.reserve(check, 1).Allowed, check.Name)
		d.assertBothSee(30, check)

		d.old.settle(20)
		used := int64(20)
		if d.old.reserve(check, 5).Allowed {
			used += 5
		}
		d.assertBothSee(used, check)
	}
}

func (d deploy) adjust() {
	for _, check := range steadyChecks("adjusted", 100) {
		require.NoError(d.t, d.limiter.Adjust(ctx, 40, check))
		d.old.reserve(check, 30)
		d.assertBothSee(70, check)
		require.NoError(d.t, d.limiter.Adjust(ctx, -50, check))
		d.old.reserve(check, 1)
		d.assertBothSee(21, check)

		require.NoError(d.t, d.limiter.Adjust(ctx, 100, check))
		assert.False(d.t, d.old.reserve(check, 1).Allowed, check.Name)
		d.assertBothSee(121, check)
	}
}

func (d deploy) useOverage() {
	hard := core.Check{Name: "plan", Key: "acme", Limit: steadyQuota(10)}
	soft := hard
	soft.Limit = hard.Limit.WithOverage(5)
	d.old.reserve(hard, 8)
	assert.Equal(d.t, sharedAnswer{Allowed: true, Used: 13}, d.present.reserve(soft, 5))
	d.old.settle(7)
	assert.Equal(d.t, sharedAnswer{Used: 12}, d.old.reserve(hard, 1))
	assert.True(d.t, d.present.reserve(soft, 3).Allowed)
	assert.False(d.t, d.present.reserve(soft, 1).Allowed)
	d.assertBothSee(15, hard)
}

func (d deploy) turnQuota() {
	d.inBothOrders(func(key string, first, second version) {
		check, turn := d.quotaAboutToTurn(key)
		time.Sleep(time.Until(turn))
		assert.EqualValues(d.t, 1, first.reserve(check, 1).Used)
		assert.EqualValues(d.t, 3, second.reserve(check, 2).Used)
		assert.EqualValues(d.t, 7, first.reserve(check, 4).Used)
		d.assertBothSee(7, check)

		current, previous, err := d.limiter.Usage(ctx, check)
		require.NoError(d.t, err)
		assert.EqualValues(d.t, 7, current.Used)
		// The old code keeps no record of a period that it ends.
		if first == d.present {
			assert.EqualValues(d.t, 50, previous.Used)
		}
	})
}

// quotaAboutToTurn returns a quota of which the versions have used 50, and when its period ends.
// The old code runs on the real clock. So if a busy machine misses the turn, this tries a later one.
func (d deploy) quotaAboutToTurn(key string) (core.Check, time.Time) {
	for lead := time.Second; ; lead *= 2 {
		require.Less(d.t, lead, time.Minute, "two calls never ended before the turn")
		turn := time.Now().Add(lead).Truncate(time.Second).Add(time.Second)
		check := core.Check{Name: "plan", Key: fmt.Sprint(key, lead), Limit: core.Quota(100, core.Hour).AnchoredAt(turn)}
		d.present.reserve(check, 20)
		d.old.reserve(check, 30)
		if time.Now().Before(turn) {
			return check, turn
		}
	}
}
