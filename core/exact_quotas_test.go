package core_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/internal/testsupport/redistest"
)

// TestSoakQuotasStayExact, which `make soak` runs, repeats this with other seeds.
func TestQuotasStayExactThroughFaults(t *testing.T) {
	t.Parallel()
	sideBySide(t, billingSites, func(t *testing.T, start func(*testing.T) site) {
		runBillingRound(t, start(t), 1)
	})
}

var billingSites = map[string]func(*testing.T) site{
	"standalone": startLoneSite,
	"ring":       startRingSite,
	"cluster":    startClusterSite,
}

// linkFaults come between one instance and a server. Heal ends each.
var linkFaults = []func(*redistest.Proxy){
	(*redistest.Proxy).Refuse,
	(*redistest.Proxy).Hang,
	(*redistest.Proxy).Mute,
	(*redistest.Proxy).Hold,
	(*redistest.Proxy).DropNextReply,
	(*redistest.Proxy).DropIdle,
	func(p *redistest.Proxy) { p.Delay(defaultTimeout / 5) },
	func(p *redistest.Proxy) { p.Delay(defaultTimeout - 10*time.Millisecond) },
}

// A billingRound is a few seconds in which instances serve customers through
// faults. It is about as short as a lease, so a slot that leaks has no time to expire.
// The seed picks the faults and the calls, though not how they interleave.
type billingRound struct {
	t         *testing.T
	site      site
	seed      uint64
	customers []*billedCustomer
	// overall is a quota of all customers, so that a call spans shards.
	overall billedQuota

	admitted, refused, byPolicy, hungUp atomic.Int64
}

type billedCustomer struct {
	plan        billedQuota
	rate, slots core.Check
}

// billedQuota is a quota, and what the calls that it admitted have cost.
type billedQuota struct {
	check core.Check
	owed  atomic.Int64
}

func runBillingRound(t *testing.T, s site, seed uint64) {
	const instances = 3
	r := &billingRound{t: t, site: s, seed: seed}
	r.overall.check = core.Check{Name: "overall", Key: fmt.Sprint("round ", seed), Limit: steadyQuota(1e9)}
	// The small plans run out, so that some calls are refused after another shard has charged them.
	for i, allowance := range []int64{300, 1000, 1e9, 1e9, 1e9, 1e9} {
		key := fmt.Sprint("round ", seed, " customer ", i)
		r.customers = append(r.customers, &billedCustomer{
			plan:  billedQuota{check: core.Check{Name: "plan", Key: key, Limit: steadyQuota(allowance)}},
			rate:  core.Check{Name: "rate", Key: key, Limit: core.TokenBucket(100, time.Second)},
			slots: core.Check{Name: "slots", Key: key, Limit: core.InFlight(3)},
		})
	}

	var running sync.WaitGroup
	for i := range instances {
		through := s.connect()
		running.Go(func() { r.runInstance(through, r.random(uint64(1+i))) })
	}
	r.freezeAServer(r.random(0))
	running.Wait()
	r.assertExact()
}

func (r *billingRound) random(stream uint64) *rand.Rand { return rand.New(rand.NewPCG(r.seed, stream)) }

func sleepUpTo(rng *rand.Rand, most time.Duration) {
	time.Sleep(time.Duration(rng.Int64N(int64(most))))
}

// freezeAServer stalls every instance at once. It is over before the first of them closes.
func (r *billingRound) freezeAServer(rng *rand.Rand) {
	server := pick(rng, r.site.servers...)
	sleepUpTo(rng, defaultTimeout)
	server.Pause()
	time.Sleep(defaultTimeout + defaultTimeout/5)
	server.Resume()
}

// runInstance lives twice, with a clean restart between.
func (r *billingRound) runInstance(through shards, rng *rand.Rand) {
	const lives, callers, faultsPerLife = 2, 4, 3
	for range lives {
		l := open(r.t, core.Config{Redis: through.client, Timeout: defaultTimeout}, nil)
		var stopping atomic.Bool
		var serving sync.WaitGroup
		for range callers {
			own := r.random(rng.Uint64())
			serving.Go(func() {
				for !stopping.Load() {
					r.serve(l, own)
					sleepUpTo(own, 20*time.Millisecond)
				}
			})
		}
		for range faultsPerLife {
			sleepUpTo(rng, 2*defaultTimeout)
			pick(rng, linkFaults...)(pick(rng, through.proxies...))
			sleepUpTo(rng, 4*defaultTimeout)
			through.proxies.Each((*redistest.Proxy).Heal)
		}
		stopping.Store(true)
		serving.Wait()
		r.shutDown(l)
	}
}

// shutDown closes l once it can reach every shard.
func (r *billingRound) shutDown(l limiter) {
	checks := []core.Check{r.overall.check}
	for _, customer := range r.customers {
		checks = append(checks, customer.plan.check)
	}
	assert.Eventually(r.t, func() bool { return l.peek(checks...).StoreErr == nil }, eventually, poll)
	assert.NoError(r.t, l.Close())
	assert.NotContains(r.t, l.log.String(), "is lost")
}

// serve makes one call, and notes what it cost if it was admitted.
func (r *billingRound) serve(l limiter, rng *rand.Rand) {
	customer := pick(rng, r.customers...)
	policy := pick(rng, core.FailLocal, core.FailLocal, core.FailOpen, core.FailClosed)
	estimate := 1 + rng.Int64N(20)
	quotas := []*billedQuota{&customer.plan, &r.overall}[:1+rng.IntN(2)]
	var checks []core.Check
	for _, quota := range quotas {
		checks = append(checks, under(costing(quota.check, estimate), policy))
	}
	for _, other := range []core.Check{customer.rate, customer.slots} {
		if rng.IntN(2) == 0 {
			checks = append(checks, under(other, policy))
		}
	}

	// One caller in five hangs up, unless it has its answer by then.
	hangUpAfter := time.Minute
	if rng.IntN(5) == 0 {
		hangUpAfter = pick(rng, 200*time.Microsecond, 2*time.Millisecond, defaultTimeout/2)
	}
	callCtx, hangUp := context.WithTimeout(ctx, hangUpAfter)
	defer hangUp()
	reservation, err := l.Reserve(callCtx, checks...)
	if err != nil {
		assert.ErrorIs(r.t, err, context.DeadlineExceeded)
		r.hungUp.Add(1)
		return
	}
	defer reservation.Release()
	if reservation.Decision.StoreErr != nil {
		r.byPolicy.Add(1)
	}
	if !reservation.Decision.Allowed {
		r.refused.Add(1)
		return
	}
	r.admitted.Add(1)

	sleepUpTo(rng, 10*time.Millisecond)
	actual := pick(rng, estimate, 0, estimate/2, 2*estimate)
	costs := make([]int64, len(checks))
	for i := range costs {
		costs[i] = 1 // The other checks keep their estimates.
	}
	for i, quota := range quotas {
		costs[i] = actual
		quota.owed.Add(actual)
	}
	assert.NoError(r.t, reservation.Settle(callCtx, costs...))
}

func (r *billingRound) assertExact() {
	t := r.t
	t.Logf("seed %d: %d admitted, %d refused, %d hung up, %d decided by a policy",
		r.seed, r.admitted.Load(), r.refused.Load(), r.hungUp.Load(), r.byPolicy.Load())
	require.Positive(t, r.admitted.Load())

	direct := open(t, core.Config{Redis: r.site.direct}, nil)
	assert.Equal(t, r.overall.owed.Load(), direct.stored(r.overall.check), "the overall quota of %s", r.overall.check.Key)
	for _, customer := range r.customers {
		key := customer.plan.check.Key
		assert.Equal(t, customer.plan.owed.Load(), direct.stored(customer.plan.check), "the plan of %s", key)
		assert.Zero(t, direct.stored(customer.slots), "slots held by %s", key)
	}
}
