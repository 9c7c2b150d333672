package core_test

import (
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/internal/testsupport/redistest"
)

func TestEstimateMadeAsRedisGoesDownIsSettled(t *testing.T) {
	t.Parallel()
	const earlier = 5 // It would show a refund that is made twice.
	type job struct {
		check       core.Check
		actual      int64
		settlesLate bool
		reservation *core.Reservation
	}
	forEveryOutage(t, func(t *testing.T, o outage) {
		l := o.instance(core.Config{}, nil)
		var jobs []job
		for name, policy := range map[string]core.Fallback{"FailLocal": core.FailLocal, "FailOpen": core.FailOpen} {
			for _, actual := range []int64{0, 10, 1500} {
				for _, late := range []bool{false, true} {
					key := fmt.Sprintf("settled at %d, late: %t", actual, late)
					check := core.Check{Name: name, Key: key, Limit: steadyQuota(5000), OnFailure: policy}
					l.spendOnRedis(check, earlier)
					jobs = append(jobs, job{check: check, actual: actual, settlesLate: late})
				}
			}
		}

		o.begin()
		together(len(jobs), func(i int) { jobs[i].reservation = l.reserve(costing(jobs[i].check, 1000)) })
		together(len(jobs), func(i int) {
			assert.True(t, jobs[i].reservation.Decision.Allowed)
			assert.Error(t, jobs[i].reservation.Decision.StoreErr)
			if !jobs[i].settlesLate {
				l.settle(jobs[i].reservation, jobs[i].actual)
			}
		})
		o.end(l)
		for _, j := range jobs {
			if j.settlesLate {
				l.settle(j.reservation, j.actual)
			}
		}

		together(len(jobs), func(i int) { o.direct.awaitStored(jobs[i].check, earlier+jobs[i].actual) })
		require.NoError(t, l.Close())
		for _, j := range jobs {
			assert.Equal(t, earlier+j.actual, o.direct.stored(j.check), "%s, %s", j.check.Name, j.check.Key)
		}
	})
}

// numberedQuota is the quota of one customer among many.
func numberedQuota(rule string, limit core.Limit, customer int) core.Check {
	return core.Check{Name: rule, Key: strconv.Itoa(customer), Limit: limit}
}

// storedByCustomers adds up what Redis has counted for the first n customers of a rule.
func (l limiter) storedByCustomers(rule string, limit core.Limit, n int) (total int64) {
	l.t.Helper()
	results := make([]core.Decision, n)
	var checks []core.Check
	for i := range n {
		check := numberedQuota(rule, limit, i)
		check.Result = &results[i]
		checks = append(checks, check)
		if len(checks) == core.MaxChecks || i == n-1 {
			assert.NoError(l.t, l.peek(checks...).StoreErr)
			checks = nil
		}
	}
	for _, d := range results {
		total += d.Used
	}
	return total
}

func TestCloseSoonAfterAnOutageStoresAllUsage(t *testing.T) {
	t.Parallel()
	const customers, perSecond, length = 500, 2000, 2 * time.Second
	calls := int64(scaledRate(perSecond)) * int64(length/time.Second)
	forEveryOutage(t, func(t *testing.T, o outage) {
		l := o.instance(core.Config{}, nil)
		limit := steadyQuota(1000)
		// This loads the script, so that a mute Redis charges the calls that reach it.
		l.spendOnRedis(core.Check{Name: "first", Limit: limit}, 1)

		o.begin()
		offerLoad(scaledRate(perSecond), length, func(i int) {
			assert.True(t, l.allow(numberedQuota("plan", limit, i%customers)).Allowed)
		})
		o.end(l)
		require.NoError(t, l.Close())

		assert.Equal(t, calls, o.direct.storedByCustomers("plan", limit, customers))
		assert.NotContains(t, l.log.String(), "is lost")
	})
}

func TestLongBacklogIsPaidInBatchesBesideDecisions(t *testing.T) {
	t.Parallel()
	const customers = 4000
	var roundTrips atomic.Int64
	o := newOutage(t, (*redistest.Proxy).Refuse)
	l := o.instance(core.Config{Hooks: []core.Hooks{{Batch: func(int) { roundTrips.Add(1) }}}}, nil)
	limit := steadyQuota(10)
	o.beginAndOpenBreakers(l)
	for i := range customers {
		require.True(t, l.allow(numberedQuota("plan", limit, i)).Allowed)
	}

	// On this link, paying one customer at a time would take 80 s.
	o.Heal()
	o.Delay(20 * time.Millisecond)
	l.recovers(bystander)
	live := core.Check{Name: "live", Limit: steadyQuota(1_000_000)}
	admin := o.server.Client()
	var decisions int64
	for start := time.Now(); admin.DBSize(ctx).Val() < customers; decisions++ {
		require.Less(t, time.Since(start), 2*eventually, "the backlog is not being paid")
		l.spendOnRedis(live, 1)
	}

	require.Eventually(t, func() bool { return o.direct.storedByCustomers("plan", limit, customers) == customers }, eventually, poll)
	assert.Less(t, roundTrips.Load()-decisions, int64(customers/4), "round trips for the backlog")
}

func TestFullLedgerLosesOnlyTheCrowdedRulesUsage(t *testing.T) {
	t.Parallel()
	const maxKeys, customers = 500, 10_000
	policies := map[string]core.Fallback{"FailLocal": core.FailLocal, "FailOpen": core.FailOpen}
	sideBySide(t, policies, func(t *testing.T, policy core.Fallback) {
		o := newOutage(t, (*redistest.Proxy).Refuse)
		l := o.instance(core.Config{MaxKeys: maxKeys, OnFailure: policy}, nil)
		limit := steadyQuota(100)
		early := core.Check{Name: "paying", Key: "early", Limit: limit}
		late := core.Check{Name: "paying", Key: "late", Limit: limit}

		o.beginAndOpenBreakers(l)
		assert.Equal(t, 3, l.admitted(3, early))
		for i := range customers {
			require.True(t, l.allow(numberedQuota("crowded", limit, i)).Allowed, "the policy still decides")
		}
		assert.Equal(t, 4, l.admitted(4, early))
		assert.Equal(t, 5, l.admitted(5, late))
		o.end(l)

		o.direct.awaitStored(early, 7)
		o.direct.awaitStored(late, 5)
		require.NoError(t, l.Close())
		kept := o.direct.storedByCustomers("crowded", limit, customers)
		assert.Positive(t, kept)
		assert.LessOrEqual(t, kept, int64(4*maxKeys), "the ledger has a cap")
		assert.Equal(t, 1, strings.Count(l.log.String(), "lost"), l.log.String())
		assert.Zero(t, l.warningsAbout("paying"))
	})
}

func TestResetForgivesWhatIsOwed(t *testing.T) {
	t.Parallel()
	forEveryOutage(t, func(t *testing.T, o outage) {
		l := o.instance(core.Config{}, nil)
		forgiven := core.Check{Key: "forgiven", Limit: steadyQuota(100)}
		other := core.Check{Key: "other", Limit: forgiven.Limit}
		l.spendOnRedis(forgiven, 10)

		o.begin()
		assert.Equal(t, 30, l.admitted(30, forgiven, other))
		// The ledger pays a moment after Redis is back, so this Reset nearly always comes first.
		o.end(l)
		require.NoError(t, l.Reset(ctx, forgiven))
		l.spendOnRedis(forgiven, 2)

		o.direct.awaitStored(other, 30)
		require.NoError(t, l.Close())
		assert.EqualValues(t, 2, o.direct.stored(forgiven))
	})
}

func TestPaymentThatFallsDueDuringAResetIsForgivenToo(t *testing.T) {
	t.Parallel()
	o := newOutage(t, (*redistest.Proxy).Refuse)
	l := o.instance(core.Config{}, nil)
	quota := core.Check{Key: "acme", Limit: steadyQuota(100)}
	l.spendOnRedis(quota, 10)
	require.NoError(t, l.Reset(ctx, bystander)) // This loads the script.
	o.beginAndOpenBreakers(l)
	assert.Equal(t, 30, l.admitted(30, quota))
	o.end(l)

	// The reply to the Reset takes longer than the ledger's pause between payments.
	o.Delay(300 * time.Millisecond)
	require.Eventually(t, func() bool { return l.Reset(ctx, quota) == nil }, eventually, poll)
	o.Heal()
	require.NoError(t, l.Close())
	assert.Zero(t, o.direct.stored(quota))
}

func TestLastPeriodsDebtIsPaidIntoLastPeriod(t *testing.T) {
	t.Parallel()
	forEveryOutage(t, func(t *testing.T, o outage) {
		c := newClock()
		c.set(instant(t, "2031-03-31 23:59Z"))
		l := o.instance(core.Config{}, c)
		elsewhere := open(t, core.Config{Redis: o.server.Client()}, c)
		customer := func(key string) core.Check { return core.Check{Key: key, Limit: core.Quota(1000, core.Month)} }
		type usage struct{ previous, current int64 }
		want := map[string]usage{
			"silent since":    {10 + 30, 0},
			"calls again":     {10 + 30, 4},
			"calls elsewhere": {10 + 30, 7},
			"refunded":        {10 + 30 + 20, 7},
			"overran":         {10 + 30 + 80, 7},
		}
		var everyone []core.Check
		for key := range want {
			l.spendOnRedis(customer(key), 10)
			everyone = append(everyone, customer(key))
		}
		refunded := l.reserve(costing(customer("refunded"), 50))
		overran := l.reserve(costing(customer("overran"), 50))

		o.begin()
		assert.Equal(t, 30, l.admitted(30, everyone...))
		c.add(2 * time.Minute)
		assert.Equal(t, 4, l.admitted(4, customer("calls again")))
		for _, key := range []string{"calls elsewhere", "refunded", "overran"} {
			elsewhere.spendOnRedis(customer(key), 7)
		}
		l.settle(refunded, 20)
		l.settle(overran, 80)
		o.end(l)

		assertUsage := func(t assert.TestingT) {
			for key := range want {
				current, previous, err := elsewhere.Usage(ctx, customer(key))
				assert.NoError(t, err)
				assert.Equal(t, want[key], usage{previous.Used, current.Used}, key)
			}
		}
		assert.EventuallyWithT(t, func(t *assert.CollectT) { assertUsage(t) }, eventually, poll)
		require.NoError(t, l.Close())
		assertUsage(t)
	})
}
