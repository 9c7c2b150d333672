package core_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/internal/testsupport/redistest"
)

func TestOutageLocksOutNobodyWhoHasRoom(t *testing.T) {
	t.Parallel()
	forEveryOutage(t, func(t *testing.T, o outage) {
		l := o.instance(core.Config{Instances: 4}, nil)
		// This instance has seen all of one caller's usage, and none of the other's.
		known := steadyChecks("known", 1000)
		unknown := steadyChecks("unknown", 1000)
		for i := range known {
			known[i].Limit = known[i].Limit.WithLockout(day)
			unknown[i].Limit = known[i].Limit
			l.spendOnRedis(known[i], 300)
			o.direct.spendOnRedis(unknown[i], 300)
		}
		checks := slices.Concat(known, unknown)
		assertNotLockedOut := func(i int) {
			d := l.allow(checks[i])
			assert.True(t, d.Allowed && !d.LockedOut, "%s: %+v", checks[i].Key, d)
			assert.EqualValues(t, 1000, d.Limit, checks[i].Name)
		}

		o.begin()
		together(len(checks), assertNotLockedOut)
		o.end(l)
		o.direct.awaitStored(known[0], 301)
		o.direct.awaitStored(unknown[0], 301)
		together(len(checks), assertNotLockedOut)
	})
}

func TestUsingUpAShareLocksNobodyOutOfRedis(t *testing.T) {
	t.Parallel()
	o := newOutage(t, (*redistest.Proxy).Refuse)
	l := o.instance(core.Config{Instances: 4}, nil)
	checks := steadyChecks("acme", 1000)
	o.beginAndOpenBreakers(l)
	for i := range checks {
		checks[i].Limit = checks[i].Limit.WithLockout(day)
		assert.Equal(t, 250, l.admitted(300, checks[i]), checks[i].Name)
	}

	o.end(l)
	o.direct.awaitStored(checks[0], 250)
	for _, check := range checks {
		l.spendOnRedis(check, 1)
	}
}

func TestSecondOutageAdmitsACallerWhoHasRoom(t *testing.T) {
	t.Parallel()
	forEveryOutage(t, func(t *testing.T, o outage) {
		l := o.instance(core.Config{Instances: 4}, nil)
		returning := steadyChecks("calls between the outages", 1000)
		// Of this caller, Redis speaks only in its reply to the ledger's payment.
		silent := core.Check{Name: "Quota", Key: "silent between the outages", Limit: steadyQuota(1000)}
		checks := append([]core.Check{silent}, returning...)

		o.beginAndOpenBreakers(l)
		for _, check := range checks {
			assert.Equal(t, 250, l.admitted(250, check), check.Name)
		}
		o.end(l)
		o.direct.awaitStored(silent, 250)
		o.direct.awaitStored(returning[0], 250)
		for _, check := range returning {
			l.spendOnRedis(check, 1)
		}

		o.begin()
		together(len(checks), func(i int) {
			d := l.allow(checks[i])
			assert.Error(t, d.StoreErr)
			assert.True(t, d.Allowed, "%s: %+v", checks[i].Key, d)
		})
	})
}

func TestFleetKeepsNearTheLimitInAnOutage(t *testing.T) {
	t.Parallel()
	const instances, limit, usedBefore = 6, 1000, 400
	rng := rand.New(rand.NewPCG(6, 6))
	callers := []struct {
		key       string
		instance  func(call int) int
		tolerance float64
	}{
		{"goes round the instances", func(call int) int { return call % instances }, limit / 5},
		{"picks one at random", func(int) int { return rng.IntN(instances) }, limit / 5},
		{"goes between two", func(call int) int { return call % 2 }, limit / 5},
		{"stays on one", func(int) int { return 0 }, 0},
	}
	o := newOutage(t, (*redistest.Proxy).Refuse)
	var limiters []limiter
	for range instances {
		limiters = append(limiters, o.instance(core.Config{}, nil))
	}
	for _, caller := range callers {
		checks := steadyChecks(caller.key, limit)
		for call := range usedBefore {
			require.NoError(t, limiters[caller.instance(call)].allow(checks...).StoreErr)
		}
	}

	o.beginAndOpenBreakers(limiters...)
	for _, caller := range callers {
		for _, check := range steadyChecks(caller.key, limit) {
			total := usedBefore
			for call := range 2 * limit {
				total += limiters[caller.instance(call)].admitted(1, check)
			}
			t.Logf("%s admitted %d of a caller that %s", check.Name, total, caller.key)
			assert.InDelta(t, limit, total, caller.tolerance, "%s, a caller that %s", check.Name, caller.key)
		}
	}
}
